"""The whole daemon, as a process."""

import signal
import socket
import subprocess
import sys

import pytest

from tests.support.cli import json_lines, oopswatch
from tests.support.daemon import FROM_CHECKOUT, running_daemon
from tests.support.inbox import webhook_inbox
from tests.support.logs import GPF_LOG, GPF_TITLE, WARNING_LOG
from tests.support.waiting import DEADLINE_S, wait_until


def watch_piped(log, *arguments):
    command = [*FROM_CHECKOUT, "watch", "--listen", "127.0.0.1:0", *arguments, "-"]
    return subprocess.run(
        command, input=log.read_text(), capture_output=True, text=True, timeout=DEADLINE_S
    )


def test_a_bug_is_announced_once_across_consoles_and_restarts(tmp_path):
    arguments = (tmp_path / "*.log", "--from-start", "--webhook")
    (tmp_path / "a.log").write_bytes(GPF_LOG.read_bytes())
    with webhook_inbox() as inbox:
        with running_daemon(*arguments, inbox.url) as daemon:
            wait_until(lambda: inbox.alerts)
            (tmp_path / "b.log").write_bytes(GPF_LOG.read_bytes())
            wait_until(lambda: daemon.log("known bug"))
            assert daemon.metric("oopswatch_crashes_total", kind="gpf") == 2
            assert daemon.stop() == 0
        with running_daemon(*arguments, inbox.url):
            (tmp_path / "c.log").write_bytes(WARNING_LOG.read_bytes())
            wait_until(lambda: len(inbox.alerts) > 1)
    assert [alert["crash"]["kind"] for alert in inbox.alerts] == ["gpf", "warning"]
    bugs = json_lines(oopswatch("bugs", "--format", "json").stdout)
    assert {bug["kind"]: bug["count"] for bug in bugs} == {"gpf": 2, "warning": 1}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly_while_a_webhook_hangs(number):
    """Status 0 also shows that it was in time: past its deadline the daemon exits with 1."""
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(DEADLINE_S)
        url = f"http://127.0.0.1:{mute.getsockname()[1]}/"
        arguments = (GPF_LOG, "-", "--from-start", "--webhook", url)
        with running_daemon(*arguments, stdin=subprocess.PIPE) as daemon, mute.accept()[0]:
            assert daemon.stop(number) == 0
            assert daemon.log()[-1]["event"] == "stopped"


def test_a_stuck_thread_cannot_keep_it_running():
    stuck = "import threading; threading.Thread(target=threading.Event().wait).start()"
    hurry = "from oopswatch import cli, service; service.lifecycle.STOP_DEADLINE_S = 0; cli.main()"
    with running_daemon(GPF_LOG, command=[sys.executable, "-c", f"{stuck}; {hurry}"]) as daemon:
        assert daemon.stop() == 1


def test_at_the_end_of_a_pipe_it_delivers_and_exits():
    with webhook_inbox() as inbox:
        done = watch_piped(GPF_LOG, "--webhook", inbox.url)
    assert (done.returncode, done.stdout) == (0, "")
    assert [alert["bug"]["title"] for alert in inbox.alerts] == [GPF_TITLE]
    assert "new bug" in [record["event"] for record in json_lines(done.stderr)]


def test_for_people_it_prints_each_crash_and_where_its_page_is():
    done = watch_piped(GPF_LOG, "--log-format", "text")
    assert done.stdout.count(GPF_TITLE) == 1
    assert "Call trace" in done.stdout
    assert "Triage it at http://127.0.0.1:" in done.stdout
    assert "metrics=http://127.0.0.1:" in done.stderr


def test_a_state_folder_or_port_in_use_is_refused_in_one_line(tmp_path):
    with running_daemon(GPF_LOG) as first:
        same_state = watch_piped(GPF_LOG)
        address = first.url.removeprefix("http://")
        same_port = watch_piped(GPF_LOG, "--state", tmp_path / "other", "--listen", address)
    for done, reason in ((same_state, "another oopswatch"), (same_port, "already in use")):
        [line] = done.stderr.splitlines()
        assert done.returncode == 2
        assert reason in line


def test_with_nothing_to_watch_it_says_so():
    result = oopswatch("watch")
    assert result.exit_code == 2
    assert "nothing to watch" in result.stderr
