"""Machines that die without a report."""

import os

import pytest

from tests.sources.test_serial_port import PANIC, board
from tests.support.intake import CHATTER, append, warning

BOOT = b"[    0.000000] Linux version 6.1.0 (build@lab) (gcc 12.2.0) #1 SMP\n"
LIFE = BOOT + b"[    1.500000] Run /init as init process\n[  812.250000] nvme0: last words\n"


def kinds(rig):
    return [crash.kind for crash in rig.crashes]


async def kinds_so_far(rig, write):
    """A warning is written last, so whatever was going to be emitted has been."""
    write(warning("marker"))
    await rig.until(lambda: "marker" in rig.functions)
    return kinds(rig)[:-1]


@pytest.mark.parametrize(
    ("last_line", "settings", "expected"),
    [
        (b"", {}, ["unexpected-reboot"]),
        (b"", {"report_reboots": False}, []),
        (b"[  813.000000] reboot: Restarting system\n", {}, []),
        (b"[  813.000000] " + PANIC, {}, ["panic"]),
    ],
)
async def test_a_board_that_boots_unannounced(rig, tmp_path, last_line, settings, expected):
    with board(tmp_path / "tty") as master:
        await rig.start(f"serial:{tmp_path}/tty", **settings)
        os.write(master, LIFE + last_line + BOOT)
        assert await kinds_so_far(rig, lambda data: os.write(master, data)) == expected
    if expected == ["unexpected-reboot"]:
        assert "nvme0: last words" in rig.crashes[0].report


@pytest.mark.parametrize(("setting", "expected"), [(None, []), (True, ["unexpected-reboot"])])
async def test_a_guests_log_reports_reboots_only_if_asked(rig, tmp_path, setting, expected):
    log = tmp_path / "vm.log"
    log.write_bytes(LIFE + BOOT)
    await rig.start(log, from_start=True, report_reboots=setting)
    assert await kinds_so_far(rig, lambda data: append(log, data)) == expected


async def fall_silent(rig):
    rig.clock.skip(61)
    await rig.until(lambda: rig.intake.consoles()[0].silent)


async def test_each_silence_is_reported_once_even_across_a_restart(rig, tmp_path):
    log = tmp_path / "vm.log"
    log.write_bytes(LIFE)
    for _ in range(2):
        await rig.start(log, from_start=True, expect_output_every="1m")
        await rig.has_read(1)
        await fall_silent(rig)
        assert rig.health.problems() == []
        await rig.stop()
    assert kinds(rig) == ["console-silent"]
    assert "nvme0: last words" in rig.crashes[0].report

    await rig.start(log, expect_output_every="1m")
    append(log, warning("woke_up"))
    await rig.until(lambda: "woke_up" in rig.functions)
    await fall_silent(rig)
    await rig.stop()
    assert kinds(rig) == ["console-silent", "warning", "console-silent"]


async def test_output_in_time_is_no_silence(rig, tmp_path):
    log = tmp_path / "vm.log"
    log.touch()
    await rig.start(log, expect_output_every=600)
    for count in range(1, 5):
        rig.clock.skip(400)
        append(log, CHATTER)
        await rig.has_read(count * len(CHATTER))
    await rig.stop()
    assert rig.crashes == []


async def test_a_source_that_is_down_is_not_silent(rig, tmp_path):
    with board(tmp_path / "tty"):
        await rig.start(f"serial:{tmp_path}/tty", expect_output_every=60)
    await rig.until(rig.health.problems)
    rig.clock.skip(600)
    with board(tmp_path / "tty") as master:
        await rig.until(lambda: not rig.health.problems())
        assert await kinds_so_far(rig, lambda data: os.write(master, data)) == []


async def test_the_silence_after_a_panic_is_not_reported(rig, tmp_path):
    log = tmp_path / "vm.log"
    log.write_bytes(LIFE + PANIC)
    await rig.start(log, from_start=True, expect_output_every=60)
    await rig.has_read(1)
    await fall_silent(rig)
    await rig.stop()
    assert kinds(rig) == ["panic"]


async def test_a_silent_console_is_still_silent_after_a_restart(rig, tmp_path):
    log = tmp_path / "vm.log"
    log.write_bytes(LIFE)
    await rig.start(log, from_start=True, expect_output_every=60)
    await rig.has_read(1)
    await fall_silent(rig)
    await rig.stop()
    await rig.start(log, expect_output_every="1d")
    await rig.until(lambda: rig.intake.consoles()[0].silent)
    append(log, CHATTER)
    await rig.until(lambda: not rig.intake.consoles()[0].silent)
