import asyncio
import shlex
from pathlib import Path

import pytest

from oopswatch.runtime import processes
from oopswatch.sources.stream import command
from tests.support.intake import CHATTER, append, warning
from tests.support.printk import stamped
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def up_at_once(monkeypatch):
    monkeypatch.setattr(command, "SETTLE_S", 0)


def shell(script):
    return f"exec:sh -c {shlex.quote(script)}"


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


async def test_a_command_is_started_again_when_it_ends(rig, tmp_path):
    (tmp_path / "next").write_bytes(warning("first").rstrip())
    (tmp_path / "later").write_bytes(warning("second"))
    await rig.start(shell(f"cd {tmp_path}; cat next; mv later next || exec sleep 600"))
    await rig.expect("first", "second")


async def test_a_log_that_is_printed_again_counts_once_even_after_a_panic(rig, tmp_path):
    log, runs = tmp_path / "log", tmp_path / "runs"
    log.write_bytes(stamped(warning("once") + b"Kernel panic - not syncing: panic_on_warn set\n"))
    runs.touch()
    source = shell(f"cat {log}; echo >> {runs}")
    await rig.start(source)
    await eventually(lambda: len(runs.read_text()) >= 2)
    await rig.stop()
    append(log, stamped(CHATTER * 400 + warning("next"), uptime_s=60))
    await rig.start(source)
    await eventually(lambda: "next" in rig.functions)
    assert rig.functions == ["once", "next"]


async def test_output_that_is_no_replay_is_only_held_for_a_moment(rig, tmp_path):
    (tmp_path / "next").write_bytes(stamped(warning("same")))
    (tmp_path / "later").write_bytes(stamped(warning("same"), uptime_s=9))
    await rig.start(shell(f"cd {tmp_path}; cat next; mv later next || exec sleep 600"))
    await rig.expect("same", "same")


async def test_no_shell_reads_the_words(rig, tmp_path):
    (tmp_path / "$HOME; *").write_bytes(warning("literal"))
    await rig.start(f"exec:tail -n 99 -f '{tmp_path}/$HOME; *'")
    await rig.expect("literal")


async def test_it_has_a_terminal_and_none_of_our_secrets(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("OOPSWATCH_TOKEN", "secret")
    (tmp_path / "log").write_bytes(warning("shown"))
    test = '[ -t 0 ] && [ -t 1 ] && [ -z "$OOPSWATCH_TOKEN" ]'
    await rig.start(shell(f"{test} && cat {tmp_path}/log; exec sleep 600"))
    await rig.expect("shown")


async def test_a_failure_is_down_with_its_error_output(rig):
    await rig.start(shell("echo 'Connection refused' >&2; exit 255"), name="bmc")
    expected = ["bmc: sh exited with status 255: Connection refused"]
    await eventually(lambda: rig.health.problems() == expected)


async def test_a_missing_program_is_named(rig):
    await rig.start("exec:no-such-program --flag", name="bmc")
    assert rig.health.problems() == ["bmc: Cannot run no-such-program: No such file or directory"]


async def test_stopping_ends_the_command_and_its_children_however_stubborn(
    rig, tmp_path, monkeypatch
):
    monkeypatch.setattr(processes, "EXIT_WAIT_S", 0.1)
    pids = tmp_path / "pids"
    await rig.start(shell(f"trap '' TERM; sleep 600 & echo $$ $! > {pids}; echo ready; wait"))
    await rig.has_read(1)
    await rig.stop()
    await eventually(lambda: not any(map(is_running, pids.read_text().split())))


async def test_after_a_failure_a_command_is_down_until_it_prints(rig, tmp_path):
    """ssh to a dead board hangs in silence before it fails."""
    script = "[ -e failed ] || { touch failed; exit 255; }; touch again; exec tail -f output"
    (tmp_path / "output").touch()
    await rig.start(shell(f"cd {tmp_path}; {script}"), name="board")
    await eventually((tmp_path / "again").exists)
    for _ in range(10):
        rig.clock.skip(1)
        await asyncio.sleep(0)
    assert rig.health.problems() == ["board: sh exited with status 255"]
    await rig.stop()
    await rig.start(shell(f"cd {tmp_path}; {script}"), name="board")
    assert rig.health.problems() == ["board: Its last run failed, and it has printed nothing since"]
    append(tmp_path / "output", CHATTER)
    await rig.until(lambda: rig.states == {"board": "up"})
