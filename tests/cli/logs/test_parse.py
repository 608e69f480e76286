import gzip
import os
import signal
import subprocess
import tarfile
from subprocess import PIPE
from xml.etree import ElementTree

import pytest

from oopswatch.cli.logs import reading
from oopswatch.kernel import Parser
from tests.cli.logs.consoles import on_log
from tests.support.cli import json_lines, oopswatch
from tests.support.daemon import FROM_CHECKOUT
from tests.support.logs import GPF_LOG, GPF_TITLE, WARNING_LOG, lab_logs
from tests.support.reports import warning_text

PARSE_STDIN = [*FROM_CHECKOUT, "parse", "--format", "json", "-"]


def records(*files):
    return json_lines(oopswatch("parse", "--format", "json", *files).stdout)


def test_json_is_one_record_a_line_named_by_the_path_as_given(monkeypatch):
    monkeypatch.chdir(GPF_LOG.parent)
    gpf, warn = records(f"./{GPF_LOG.name}", WARNING_LOG)
    assert (gpf["source"], gpf["title"]) == (f"./{GPF_LOG.name}", GPF_TITLE)
    assert (warn["source"], warn["severity"]) == (str(WARNING_LOG), "warning")


def test_text_has_each_crash_and_a_summary():
    result = oopswatch("parse", GPF_LOG, WARNING_LOG)
    assert result.exit_code == 0
    assert result.stdout.startswith(GPF_TITLE)
    assert result.stderr == "2 crashes in 2 logs: 1 error, 1 warning.\n"


def test_the_report_is_printed_on_request():
    assert "RIP: 0010:" not in oopswatch("parse", GPF_LOG).stdout
    assert "RIP: 0010:" in oopswatch("parse", "--report", GPF_LOG).stdout


@pytest.mark.parametrize("content", [b"", b"all is well\n", bytes(range(256)) * 99])
def test_a_log_without_crashes_is_said_to_be_so(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    result = oopswatch("parse", "--fail-on", "notice", tmp_path / "log")
    assert (result.exit_code, result.output) == (0, "No crashes in 1 log.\n")


@pytest.mark.parametrize(("severity", "status"), [("notice", 1), ("warning", 1), ("error", 0)])
def test_fail_on_means_at_least_this_severe(severity, status):
    assert oopswatch("parse", "--fail-on", severity, WARNING_LOG).exit_code == status


def test_a_missing_file_is_one_line_and_the_others_are_still_read():
    result = oopswatch("parse", "--format", "json", "--fail-on", "error", "absent.log", GPF_LOG)
    assert result.exit_code == 2
    assert result.stderr == "oopswatch: absent.log: No such file or directory\n"
    assert [crash["title"] for crash in json_lines(result.stdout)] == [GPF_TITLE]


def test_an_empty_folder_is_not_passed_over_in_silence(tmp_path):
    result = oopswatch("parse", tmp_path)
    assert (result.exit_code, result.stderr) == (0, "No crashes in 0 logs.\n")


def test_no_log_to_read_is_no_pass(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    result = oopswatch("parse", "--fail-on", "error", "--junit", tmp_path / "xml", logs)
    message = f"there is no log to read in {logs}"
    assert (result.exit_code, result.stderr) == (2, f"oopswatch: {message}\n")
    assert ElementTree.parse(tmp_path / "xml").find(".//error").get("message") == message


def test_an_archive_is_read_as_a_folder(tmp_path):
    with tarfile.open(tmp_path / "night.tgz", "w:gz") as archive:
        archive.add(GPF_LOG, "vm1/console.log")
        archive.add(WARNING_LOG, "vm2/console.log")
    first, second = records(tmp_path / "night.tgz")
    assert first == records(GPF_LOG)[0] | {"source": f"{tmp_path}/night.tgz/vm1/console.log"}
    assert second["source"].endswith("night.tgz/vm2/console.log")


def test_a_cut_off_log_is_an_error_but_its_crashes_are_kept(tmp_path):
    log = tmp_path / "console.1"
    log.write_bytes(gzip.compress(GPF_LOG.read_bytes()) + gzip.compress(b"more\n")[:-6])
    result = oopswatch("parse", log)
    assert (result.exit_code, result.stdout.startswith(GPF_TITLE)) == (2, True)
    assert result.stderr.splitlines() == [
        f"oopswatch: {log}: the compressed data is cut off or damaged",
        "1 crash in 1 log: 1 error.",
        "1 log could not be read to the end.",
    ]


def test_a_summary_has_a_line_for_each_bug_with_its_count():
    logs = (WARNING_LOG, WARNING_LOG, WARNING_LOG, GPF_LOG, GPF_LOG)
    error, warn = oopswatch("parse", "--summary", *logs).stdout.splitlines()
    assert error == f"      2  {GPF_TITLE}  [error]"
    assert warn.startswith("      3  WARNING in ")
    assert [(bug["count"], bug["known"]) for bug in records("--summary", *logs)] == [
        (2, False),
        (3, False),
    ]


def test_junit_has_a_case_for_the_logs_and_for_each_title(tmp_path):
    junit = tmp_path / "out" / "junit.xml"
    oopswatch("parse", "--fail-on", "error", "--junit", junit, GPF_LOG, GPF_LOG, WARNING_LOG)
    (suite,) = ElementTree.parse(junit).getroot()
    assert [[(each.tag, each.get("message")) for each in case][:1] for case in suite] == [
        [],
        [("failure", f"{GPF_TITLE}, seen 2 times")],
        [("skipped", "only a warning, seen 1 time")],
    ]


def test_junit_does_not_overwrite_a_log(tmp_path):
    (log := tmp_path / "a.log").write_bytes(GPF_LOG.read_bytes())
    result = oopswatch("parse", "--junit", log, WARNING_LOG)
    assert (result.exit_code, log.read_bytes()) == (2, GPF_LOG.read_bytes())


def test_what_is_no_log_is_skipped_and_named(tmp_path):
    (tmp_path / "vmlinux").write_bytes(b"\x7fELF\2\1\1" + bytes(99) + GPF_LOG.read_bytes())
    (tmp_path / "crashes.json").write_text(oopswatch("parse", "--format", "json", GPF_LOG).stdout)
    (tmp_path / "console.log").write_text("all is well\n")
    result = oopswatch("parse", "--fail-on", "warning", tmp_path)
    assert (result.exit_code, result.stderr.splitlines()) == (
        0,
        [
            f"Skipped 1 file as oopswatch's own output: {tmp_path}/crashes.json",
            f"Skipped 1 file as binary: {tmp_path}/vmlinux",
            "No crashes in 1 log.",
        ],
    )


def test_the_junit_file_is_not_one_of_the_folders_logs(tmp_path):
    result = oopswatch("parse", "--fail-on", "error", "--junit", tmp_path / "out.xml", tmp_path)
    assert (result.exit_code, "no log to read" in result.stderr) == (2, True)


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2})
    monkeypatch.setattr(reading, "MIN_PARALLEL_BYTES", 0)
    monkeypatch.setattr(reading, "WARM_UP_BYTES", 0)


def test_a_few_small_logs_start_no_worker(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2})
    monkeypatch.delattr(os, "fork")
    assert len(records(*[GPF_LOG] * 5)) == 5


def test_many_cores_print_what_one_does(three_cores, monkeypatch):
    logs = lab_logs()[:10]
    monkeypatch.setattr(reading, "WARM_UP_BYTES", logs[0].stat().st_size)
    assert records(*logs) == [crash for log in logs for crash in records(log)]


@pytest.mark.parametrize(
    ("mishap", "reason"),
    [
        (lambda: 1 / 0, "the parser failed, which is a bug in oopswatch: ZeroDivisionError"),
        (
            lambda: os.kill(os.getpid(), signal.SIGKILL),
            "the process that was reading it was killed",
        ),
    ],
    ids=["exception", "killed"],
)
def test_a_failure_in_one_log_touches_no_other(three_cores, monkeypatch, tmp_path, mishap, reason):
    feed = Parser.feed
    monkeypatch.setattr(Parser, "feed", lambda *call: mishap() if call[1] == b"!" else feed(*call))
    (bad := tmp_path / "bad").write_bytes(b"!")
    result = oopswatch("parse", "--format", "json", *[GPF_LOG] * 3, bad, *[GPF_LOG] * 4)
    assert (result.exit_code, len(json_lines(result.stdout))) == (2, 7)
    assert result.stderr.startswith(f"oopswatch: {bad}: {reason}")


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_a_dash_reads_a_pipe(encode):
    output = subprocess.check_output(PARSE_STDIN, input=encode(GPF_LOG.read_bytes()))
    assert [(crash["source"], crash["title"]) for crash in json_lines(output)] == [("-", GPF_TITLE)]


def test_a_reader_that_leaves_causes_neither_a_traceback_nor_status_1():
    with subprocess.Popen(PARSE_STDIN, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        _, errors = process.communicate(GPF_LOG.read_bytes())
    assert (process.returncode, errors) == (141, b"")


def test_a_misspelt_command_gets_a_suggestion():
    result = oopswatch("pars")
    assert result.exit_code == 2
    assert "Did you mean 'parse'?" in result.stderr


def test_junit_names_the_test_that_was_running(tmp_path):
    log = "run fstests generic/475 at 2026-03-01 10:00:00\n" + warning_text("f")
    on_log(log, "parse", "--junit", tmp_path / "xml")
    failure = ElementTree.parse(tmp_path / "xml").find(".//failure")
    assert failure.get("message") == "WARNING in f, seen 1 time, during generic/475"


def test_a_configuration_brings_the_users_rules_to_every_worker(three_cores, tmp_path):
    (config := tmp_path / "rules.toml").write_text(
        "[[pattern]]\nmatch = 'acme: FATAL: (?P<what>[a-z ]+)'\ntitle = 'acme: {what}'\n"
    )
    (log := tmp_path / "log").write_text("[    1.000000] acme: FATAL: firmware halted\n")
    titles = [crash["title"] for crash in records("--config", config, log, log)]
    assert titles == ["acme: firmware halted"] * 2
    assert oopswatch("run", "--config", config, "--fail-on", "error", "cat", log).exit_code == 1
    config.write_text("[[patern]]\n")
    result = oopswatch("parse", "--config", config, log)
    assert (result.exit_code, "patern" in result.stderr) == (2, True)


@pytest.mark.parametrize(("modified_at", "date"), [(1_704_200_000, "2023-12-31"), (0, "")])
def test_a_syslog_date_takes_its_year_from_the_files_date(tmp_path, modified_at, date):
    lines = (f"Dec 31 12:00:00 vm1 kernel: {line}\n" for line in warning_text("f").splitlines())
    (log := tmp_path / "syslog").write_text("".join(lines))
    os.utime(log, (modified_at, modified_at))
    assert [(crash["time"] or "")[:10] for crash in records(log)] == [date]
