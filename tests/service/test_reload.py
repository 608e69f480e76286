"""SIGHUP, on a real process."""

import signal
import socket
from types import SimpleNamespace

import pytest

from tests.support.cli import oopswatch
from tests.support.daemon import running_daemon
from tests.support.inbox import webhook_inbox
from tests.support.logs import GPF_LOG, GPF_TITLE, WARNING_LOG
from tests.support.notify import notify_socket
from tests.support.waiting import DEADLINE_S, wait_until

SUCCEEDED = "oopswatch_config_last_reload_successful"


def source(text):
    return f'[[source]]\nsource = "{text}"\n'


def webhook(inbox):
    return f'[[webhook]]\nurl = "{inbox.url}"\n'


@pytest.fixture
def running(tmp_path):
    """A daemon that is connected to one console, and posts to one inbox."""
    file = tmp_path / "oopswatch.toml"
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        webhook_inbox() as inbox,
        notify_socket() as manager,
    ):
        server.settimeout(DEADLINE_S)
        first = source(f"tcp:127.0.0.1:{server.getsockname()[1]}")
        file.write_text(first + webhook(inbox))

        def reload(text):
            file.write_text(text)
            daemon.process.send_signal(signal.SIGHUP)
            manager.expect("RELOADING")
            return manager.expect("READY")["STATUS"]

        with (
            running_daemon("--config", file, env=manager.environment) as daemon,
            server.accept()[0] as console,
        ):
            yield SimpleNamespace(
                daemon=daemon, console=console, source=first, inbox=inbox, reload=reload
            )


def test_it_applies_changes_and_keeps_an_unchanged_source_connected(running, tmp_path):
    (tmp_path / "new.log").write_bytes(WARNING_LOG.read_bytes())
    added = source(tmp_path / "new.log") + "from_start = true\n"
    with webhook_inbox() as inbox:
        assert running.reload(running.source + added + webhook(inbox)).startswith("Watching")
        running.console.sendall(GPF_LOG.read_bytes())
        wait_until(lambda: len(inbox.alerts) == 2)
    assert {alert["crash"]["kind"] for alert in inbox.alerts} == {"gpf", "warning"}
    assert not running.inbox.alerts

    running.reload(added + '[log]\nlevel = "debug"\n[web]\nmetric_labels = ["rack"]\n')
    running.console.settimeout(DEADLINE_S)
    assert running.console.recv(1) == b""
    [warning] = wait_until(lambda: running.daemon.log("some changes need a restart"))
    assert warning["keys"] == ["web"]
    assert running.daemon.stop() == 0


def test_a_bad_file_is_refused_and_the_old_one_runs_on(running):
    assert "did you mean `labels`?" in running.reload(running.source + "lables = 1")
    assert "not valid TOML" in running.reload("[[source")
    assert "nothing to watch" in running.reload("")
    assert running.daemon.metric(SUCCEEDED) == 0

    running.console.sendall(GPF_LOG.read_bytes())
    [alert] = wait_until(lambda: running.inbox.alerts)
    assert alert["bug"]["title"] == GPF_TITLE

    running.reload(running.source)
    assert running.daemon.metric(SUCCEEDED) == 1


def test_new_rules_reach_a_console_that_stays_connected(running):
    running.console.sendall(GPF_LOG.read_bytes())
    wait_until(lambda: running.inbox.alerts)
    pattern = "[[pattern]]\nmatch = 'acme: FATAL: (?P<what>[a-z]+)'\ntitle = 'acme: {what}'\n"
    running.reload(running.source + webhook(running.inbox) + pattern)
    running.console.sendall(b"[  900.000000] acme: FATAL: overheated\n")
    wait_until(lambda: len(running.inbox.alerts) == 2)
    assert running.inbox.alerts[1]["bug"]["title"] == "acme: overheated"


def test_a_kernel_map_that_cannot_be_used_is_refused(running, tmp_path):
    (tmp_path / "bad.map").write_text("not a map")
    assert "bad.map" in running.reload(running.source + '[parser]\nmaps = ["bad.map"]\n')
    assert running.daemon.metric(SUCCEEDED) == 0
    refused = oopswatch("watch", "-", "--map", tmp_path / "bad.map")
    assert (refused.exit_code, "bad.map" in refused.stderr) == (2, True)
