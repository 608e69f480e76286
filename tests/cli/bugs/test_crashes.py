"""A test asks a running daemon whether its board has crashed since a mark."""

import time

import pytest

from oopswatch.cli.bugs import crashes
from oopswatch.consoles import snapshot
from oopswatch.runtime.clock import to_rfc3339
from tests.support.cli import oopswatch
from tests.support.daemon import running_daemon
from tests.support.logs import WARNING_LOG
from tests.support.site import status
from tests.support.stores import crash, open_store, put
from tests.support.waiting import wait_until


def ask(state, since, *arguments, fail_on="warning"):
    return oopswatch(
        "crashes", "--state", state, "--since", since, "--fail-on", fail_on, *arguments
    )


def test_a_crash_that_was_only_just_printed_fails_the_test(tmp_path, monkeypatch):
    (log := tmp_path / "board.log").touch()
    state = tmp_path / "state"
    with running_daemon(log, "--state", state):
        wait_until(
            lambda: '"up"' in oopswatch("consoles", "--state", state, "--format=json").stdout
        )
        mark = time.time()
        log.write_bytes(WARNING_LOG.read_bytes())
        assert ask(state, mark, "--console", log).exit_code == 1
        monkeypatch.setattr(crashes, "SETTLE_S", 0)
        assert ask(state, mark, "--console", log, fail_on="error").exit_code == 0
        assert ask(state, mark, "--console", "another").exit_code == 2
    stopped = ask(state, mark, fail_on="error")
    assert (stopped.exit_code, "no daemon is running" in stopped.stderr) == (2, True)


@pytest.mark.parametrize(
    ("since", "console", "exit_code"),
    [("2h", "vm1", 1), ("30m", "vm1", 0), ("2h", "vm2", 2), ("soon", "vm1", 2)],
)
async def test_only_a_console_that_is_up_passes(tmp_path, monkeypatch, since, console, exit_code):
    monkeypatch.setattr(crashes, "SETTLE_S", 0)
    monkeypatch.setattr(snapshot, "is_current", lambda folder: True)
    async with open_store(tmp_path) as store:
        await put(store, crash(time=to_rfc3339(time.time() - 3600)))
    snapshot.save(tmp_path, [status("vm1"), status("vm2", state="down")])
    assert ask(tmp_path, since, "--console", console).exit_code == exit_code
