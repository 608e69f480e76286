"""`oopswatch run`, with a shell for a guest."""

import os
import signal
import subprocess
import termios
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.cli import json_lines
from tests.support.daemon import FROM_CHECKOUT
from tests.support.intake import warning
from tests.support.logs import GPF_LOG, GPF_TITLE, WARNING_LOG
from tests.support.waiting import DEADLINE_S, wait_until

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def command(script, *options):
    return [*FROM_CHECKOUT, "run", *map(str, options), "--", "sh", "-c", script]


def run(script, *options, typed=b""):
    return subprocess.run(
        command(script, *options), input=typed, capture_output=True, timeout=DEADLINE_S, check=False
    )


@contextmanager
def running(script, *options, **streams):
    with subprocess.Popen(command(script, *options), **PIPES | streams) as process:
        try:
            yield process
        finally:
            process.kill()


def has_ended(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def test_input_and_output_pass_unchanged_and_the_status_is_the_commands():
    console = bytes(range(256)) * 1000 + b"\n" + GPF_LOG.read_bytes()
    result = run("cat; echo complaint >&2; exit 7", typed=console)
    assert (result.returncode, result.stdout) == (7, console)
    assert result.stderr.decode().startswith(f"complaint\n\n{GPF_TITLE}")
    assert result.stderr.endswith(b"exited with status 7.\n1 crash from sh: 1 error.\n")


@pytest.mark.parametrize(
    ("script", "status"),
    [
        (f"cat '{GPF_LOG}' >&2; exit 7", 1),
        (f"cat '{WARNING_LOG}'", 0),
        ("kill -KILL $$", 128 + signal.SIGKILL),
    ],
    ids=["met", "not met", "killed"],
)
def test_fail_on(script, status):
    assert run(script, "--fail-on", "error").returncode == status


def test_results_are_written_for_ci(tmp_path):
    known, junit, records = tmp_path / "known", tmp_path / "out/junit.xml", tmp_path / "out/json"
    known.write_text("WARNING in old\n")
    new = warning("new").replace(b"busybox", "<\uffff]]>\x01".encode())
    result = run(
        "cat; exit 3",
        *("--fail-on", "warning", "--known", known, "--junit", junit, "--json", records),
        typed=warning("old") + new + new,
    )
    assert result.returncode == 1
    assert result.stderr.endswith(b"3 warnings; 1 known.\nNew: WARNING in new\n")
    assert [each["function"] for each in json_lines(records.read_text())] == ["old", "new", "new"]
    (suite,) = ElementTree.parse(junit).getroot()
    assert [(case.get("name"), case[0].tag, case[0].get("message")) for case in suite] == [
        ("command", "error", "The command exited with status 3."),
        ("WARNING in old", "skipped", "a known bug, seen 1 time"),
        ("WARNING in new", "failure", "WARNING in new, seen 2 times"),
    ]
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == list("3111")
    assert r"Comm: <\uffff]]>" in suite.find("*/failure").text


def test_a_new_crash_stops_the_guest_behind_a_script():
    script = f"sleep 600 & echo $!; cat '{GPF_LOG}'; wait"
    result = run(script, "--stop-on-crash", "--fail-on", "error")
    assert result.returncode == 1
    assert b"The command was stopped at a crash." in result.stderr
    assert has_ended(result.stdout.split()[0])


def test_a_cancelled_job_still_reports_though_nobody_reads_its_console(tmp_path):
    junit, ready = tmp_path / "junit.xml", tmp_path / "ready"
    script = f"trap 'exit 0' TERM; cat '{GPF_LOG}'; touch '{ready}'; yes & wait"
    with running(script, "--junit", junit) as process:
        wait_until(ready.exists)
        process.terminate()
        assert process.wait(DEADLINE_S) == 128 + signal.SIGTERM
    assert ElementTree.parse(junit).find(".//failure/..").get("name") == GPF_TITLE


def test_the_guest_does_not_outlive_kill_9():
    with running("echo $$; exec sleep 600") as process:
        pid = process.stdout.readline()
    wait_until(lambda: has_ended(pid))


def test_a_closed_output_ends_the_run():
    with running("yes") as process:
        process.stdout.close()
        assert process.wait(DEADLINE_S) == 128 + signal.SIGPIPE


def test_a_daemon_that_the_command_leaves_is_not_waited_for():
    with running("exec 3<&0; cat <&3 & echo started") as process:  # It ends with our pipe.
        assert process.wait(DEADLINE_S) == 0


def test_a_terminal_stays_one_and_is_put_back_as_it_was():
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (31, 97))
    before = termios.tcgetattr(slave)
    script = "stty raw -echo; test -t 1 && stty size <&1; head -c 1; kill -KILL $$"
    terminal = {"stdin": slave, "stdout": slave, "preexec_fn": lambda: os.login_tty(os.dup(0))}
    with os.fdopen(master, "rb+", buffering=0) as screen, running(script, **terminal) as process:
        assert screen.readline() == b"31 97\n"
        screen.write(b"k")
        assert screen.read(1) == b"k"
        process.wait(DEADLINE_S)
        assert termios.tcgetattr(slave) == before
    os.close(slave)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["no-such-qemu"], "cannot run no-such-qemu: No such file or directory"),
        (["--junit", "/", "echo", "ran"], "cannot write /: Is a directory"),
    ],
)
def test_mistakes_are_refused_at_once(arguments, complaint):
    result = subprocess.run([*FROM_CHECKOUT, "run", *arguments], text=True, check=False, **PIPES)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr == f"oopswatch: {complaint}\n"


def test_a_closed_standard_input_is_an_empty_one():
    command = ["sh", "-c", 'exec "$@" <&-', "sh", *FROM_CHECKOUT, "run", "--", "cat", "-", GPF_LOG]
    done = subprocess.run(command, capture_output=True, check=True)
    assert done.stdout == GPF_LOG.read_bytes()
