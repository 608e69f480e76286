import json
import shutil

import pytest

from tests.cli.logs.consoles import PANIC, gpf, kasan, on_log
from tests.support.cli import json_lines, oopswatch
from tests.support.logs import GPF_LOG, GPF_TITLE, WARNING_LOG
from tests.support.printk import stamped
from tests.support.reports import warning_text

BUG = {"title": GPF_TITLE, "keys": [GPF_TITLE], "state": "open"}
SYMPTOM = {"title": "KASAN: something else", "keys": ["bad-access in vport_get_caps"]}


@pytest.fixture
def parse(tmp_path):
    def parse(known, *arguments):
        path = tmp_path / "known"
        path.write_bytes(known.encode() if isinstance(known, str) else known)
        return oopswatch("parse", "--fail-on", "warning", "--known", path, GPF_LOG, *arguments)

    return parse


@pytest.mark.parametrize(
    "known",
    [
        GPF_TITLE,
        f"# Reported upstream\r\n\r\n  {GPF_TITLE} \r\n[ BUG: odd title ]\r\n",
        f"{GPF_TITLE} (2)\n",
        GPF_TITLE.replace(" ", "\N{NO-BREAK SPACE}"),
        f"\x1b[31m{GPF_TITLE}\x1b[0m\n",
        f"{GPF_TITLE}\n".encode("utf-8-sig"),
        f"{GPF_TITLE}\n".encode("utf-16"),
        f"{json.dumps(BUG)}\n{json.dumps(BUG | {'title': 'other', 'keys': []})}\n",
        json.dumps([BUG], indent=2),
        json.dumps(SYMPTOM),
        f'{{"title": "other"}}\n{GPF_TITLE}\n',
    ],
)
def test_a_known_bug_is_shown_but_fails_nothing(parse, known):
    result = parse(known)
    assert result.exit_code == 0
    assert result.stdout.splitlines()[0].endswith("known]")
    assert result.stderr == "1 crash in 1 log: 1 error; 1 known.\n"


@pytest.mark.parametrize(
    "known", ["", "[]", f"# {GPF_TITLE}", GPF_TITLE[:-1], json.dumps(BUG | {"state": "resolved"})]
)
def test_any_other_bug_fails(parse, known):
    result = parse(known)
    assert result.exit_code == 1
    assert result.stderr.endswith(f"0 known.\nNew: {GPF_TITLE}\n")


def test_an_earlier_runs_records_serve_as_the_list(parse):
    known = oopswatch("parse", "--format", "json", GPF_LOG).stdout
    assert parse(known).exit_code == 0
    result = parse(known, WARNING_LOG, "--format", "json")
    assert (result.exit_code, len(json_lines(result.stdout))) == (1, 2)


@pytest.mark.parametrize(
    ("known", "complaint"),
    [
        ('a title\n{"title": oops}', "known: line 2 is not valid JSON"),
        ('a title\n{"name": "x"}', "line 2 is no bug or crash"),
        pytest.param('{"a":' * 100_000, "nested less deeply", id="deep"),
        (b"SQLite format 3\0", "is a binary file"),
        (b"a title\0", "expected text"),
    ],
)
def test_a_list_that_cannot_be_understood_is_refused(parse, known, complaint):
    result = parse(known)
    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr


def test_a_missing_list_is_refused(tmp_path):
    result = oopswatch("parse", "--known", tmp_path / "absent", GPF_LOG)
    assert result.exit_code == 2
    assert "absent: No such file or directory" in result.stderr


def test_the_json_says_whether_a_crash_is_known(parse):
    result = parse(GPF_TITLE, WARNING_LOG, "--format", "json")
    assert [crash["known"] for crash in json_lines(result.stdout)] == [True, False]


@pytest.mark.parametrize("known", ["logs", "logs.tar.gz", "logs/vm.log"])
def test_logs_serve_as_the_list(tmp_path, known):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "vm.log").write_text(kasan("get"))
    shutil.make_archive(tmp_path / "logs", "gztar", tmp_path / "logs")
    options = ("--fail-on", "warning", "--known", tmp_path / known)
    result = on_log(gpf("get") + gpf("put"), "parse", *options)
    assert result.stderr.endswith("; 1 known.\nNew: general protection fault in put\n")


@pytest.mark.parametrize(("before", "is_pointed_out"), [("", True), (PANIC, False)])
def test_a_known_bug_that_now_panics_is_pointed_out(tmp_path, before, is_pointed_out):
    (known := tmp_path / "known").write_text(gpf("get") + before)
    options = ("--fail-on", "warning", "--known", known, "--junit", tmp_path / "xml")
    result = on_log(gpf("get") + PANIC, "parse", *options)
    assert result.exit_code == 0
    assert ("now panics: general protection fault in get" in result.stderr) == is_pointed_out
    assert ("a known bug that now panics" in (tmp_path / "xml").read_text()) == is_pointed_out


def test_a_log_that_starts_with_a_build_is_no_list_of_titles(tmp_path):
    (log := tmp_path / "job").write_text("  CC      drivers/core.o\n" * 20_000 + warning_text("f"))
    assert oopswatch("parse", "--fail-on", "warning", "--known", log, log).exit_code == 0


def test_a_bare_title_stands_for_all_its_namesakes(tmp_path):
    (known := tmp_path / "known").write_text("WARNING in f\n")
    both = "".join(
        warning_text("f").replace("f+0x19/0x40", f"f+0x19/0x40 [{name}]") for name in "az"
    )
    assert on_log(both, "parse", "--fail-on", "warning", "--known", known).exit_code == 0


def test_a_page_of_bugs_from_the_api_is_known(tmp_path):
    (known := tmp_path / "bugs.json").write_text('{"items": [{"title": "WARNING in f"}]}')
    assert (
        on_log(warning_text("f"), "parse", "--fail-on", "warning", "--known", known).exit_code == 0
    )


def test_a_journal_in_json_serves_as_the_list(tmp_path):
    lines = (json.dumps({"MESSAGE": line}) + "\n" for line in warning_text("f").splitlines())
    (log := tmp_path / "journal.json").write_text("".join(lines))
    assert oopswatch("parse", "--fail-on", "warning", "--known", log, log).exit_code == 0


def test_a_log_with_its_newest_line_first_knows_its_own_crash(tmp_path):
    lines = stamped(warning_text("f").encode()).splitlines(keepends=True)
    (log := tmp_path / "job").write_bytes(b"".join(reversed(lines)))
    result = oopswatch("parse", "--fail-on", "warning", "--known", log, log)
    assert (result.exit_code, "1 known" in result.stderr) == (0, True)


def test_a_long_list_of_titles_and_records_is_no_log(parse):
    record = json.dumps({"title": "other", "note": " f+0x1/0x20" * 50_000})
    assert parse(f"{GPF_TITLE}\n{record}\n").exit_code == 0


def test_an_empty_folder_has_no_known_bugs(tmp_path):
    assert oopswatch("parse", "--fail-on", "warning", "--known", tmp_path, GPF_LOG).exit_code == 1
