import json

import pytest

from tests.cli.logs.consoles import PANIC, gpf, kasan, saved
from tests.support.cli import json_lines, oopswatch
from tests.support.logs import GPF_LOG
from tests.support.reports import warning_text

OLD = warning_text("gone") + warning_text("same") + warning_text("more") + warning_text("fewer") * 3
NEW = (
    warning_text("same") + warning_text("more") * 2 + warning_text("fewer") + warning_text("fresh")
)
CHANGES = [
    ("new", "WARNING in fresh", 0, 1),
    ("more", "WARNING in more", 1, 2),
    ("fewer", "WARNING in fewer", 3, 1),
    ("gone", "WARNING in gone", 1, 0),
    ("same", "WARNING in same", 1, 1),
]


@pytest.fixture
def diff(tmp_path):
    def diff(old, new, *options):
        (tmp_path / "old").write_text(old)
        (tmp_path / "new").write_text(new)
        return oopswatch("diff", *options, tmp_path / "old", tmp_path / "new")

    return diff


def changes(result):
    return [(d["change"], d["title"], d["old"], d["new"]) for d in json_lines(result.stdout)]


@pytest.mark.parametrize(
    "save",
    [
        str,
        saved,
        lambda log: saved(log, "--summary"),
        lambda log: json.dumps(json_lines(saved(log)), indent=2),
    ],
    ids=["log", "crashes", "bugs", "array"],
)
def test_each_bug_is_listed_with_its_change(diff, save):
    assert changes(diff(save(OLD), NEW, "--format", "json")) == CHANGES


def test_text_and_markdown_list_the_new_bugs_first(diff):
    text, markdown = (diff(OLD, NEW, "--format", form).stdout for form in ("text", "markdown"))
    totals = "Bugs: 1 new, 1 more frequent, 1 less frequent, 1 gone, 1 unchanged."
    assert text.startswith("New\n      0 -> 1      WARNING in fresh  [warning]\n\nMore frequent\n")
    assert text.endswith(f"\n{totals}\n")
    assert markdown.splitlines()[:5:4] == [
        f"**{totals}**",
        "| **new** | `WARNING in fresh` | warning | 0 | 1 |  |",
    ]


def test_a_title_stays_text_in_its_cell(diff):
    record = '{"title": "a|b `@all` <img>", "kind": "panic", "severity": "error", "test": "x|y"}'
    row = diff("", record, "--format", "markdown").stdout.splitlines()[-1]
    assert row == r"| **new** | `` a\|b `@all` <img> `` | error | 0 | 1 | `x\|y` |"


def test_another_symptom_of_an_old_bug_is_not_new(diff):
    result = diff(kasan("get"), gpf("get"), "--format", "json", "--fail-on", "notice")
    assert changes(result) == [("same", "general protection fault in get", 1, 1)]
    assert result.exit_code == 0


def test_a_resolved_bug_that_is_back_is_new(diff):
    [bug] = json_lines(saved(gpf("get"), "--summary"))
    old = json.dumps(bug | {"state": "resolved"})
    assert diff(old, gpf("get"), "--fail-on", "warning").exit_code == 1


def test_a_damaged_repeat_is_the_same_bug(diff):
    whole = GPF_LOG.read_text()
    headless = whole[whole.rindex("\n", 0, whole.index("RIP: 0010")) :]
    [(change, *_)] = changes(diff(whole, headless, "--format", "json"))
    assert change == "same"


@pytest.mark.parametrize("save", [str, saved, lambda log: saved(log, "--summary")])
def test_a_namesake_of_an_old_bug_is_new(diff, save):
    acme, zeta = (
        warning_text("f").replace("f+0x19/0x40", f"f+0x19/0x40 [{name}]") for name in "az"
    )
    result = diff(save(acme), acme + zeta, "--fail-on", "warning")
    assert (result.exit_code, "1 new, 1 unchanged" in result.stdout) == (1, True)
    assert "0 -> 1      WARNING in f, in module z" in result.stdout


def test_an_old_bug_that_now_panics_is_pointed_out(diff):
    assert "[error, now panics]" in diff(gpf("get"), gpf("get") + PANIC).stdout


@pytest.mark.parametrize(
    ("old", "new", "severity", "status"),
    [(OLD, NEW, "warning", 1), (OLD, NEW, "error", 0), (OLD, OLD * 2, "notice", 0)],
    ids=["new", "too mild", "only more frequent"],
)
def test_fail_on_counts_only_new_bugs(diff, old, new, severity, status):
    assert diff(old, new, "--fail-on", severity).exit_code == status


def test_a_log_in_json_is_not_taken_for_saved_records(diff):
    journal = '{"MESSAGE": "Kernel panic - not syncing: no init", "_TRANSPORT": "kernel"}\n'
    assert changes(diff("", journal, "--format", "json")) == [
        ("new", "kernel panic: no init", 0, 1)
    ]


def test_a_side_that_cannot_be_read_is_not_taken_for_one_without_bugs(diff, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    for result, complaint in (
        (diff(OLD, saved(NEW)[:-20]), "new: line 5 is not valid JSON"),
        (oopswatch("diff", tmp_path / "old", empty), "there is no log to read in"),
        (oopswatch("diff", tmp_path / "old", "absent"), "absent: No such file"),
    ):
        assert (result.exit_code, result.stdout) == (2, "")
        assert complaint in result.stderr


def test_a_bug_is_listed_with_the_tests_that_it_showed_in(diff):
    log = "".join(
        f"run fstests {test} at 2026-03-01 10:00:00\n{warning_text('f')}"
        for test in ("generic/001", "ext4/002", "ext4/002")
    )
    for new in (log, saved(log, "--summary")):
        assert (
            "3      WARNING in f  [warning]  during ext4/002, generic/001\n" in diff("", new).stdout
        )


@pytest.mark.parametrize(
    ("content", "status"),
    [('{"error": "not found"}', 2), ('{"schema": 1, "id', 2), ("<html>", 2), ("[]", 0), ("", 0)],
)
def test_json_without_records_does_not_pass_for_a_clean_night(tmp_path, content, status):
    (old := tmp_path / "old.log").write_text(warning_text("f"))
    (new := tmp_path / "new.json").write_text(content)
    assert oopswatch("diff", "--fail-on", "warning", old, new).exit_code == status
