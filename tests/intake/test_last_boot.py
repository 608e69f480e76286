"""Which boot a crash is of, from a console to the check that comes before an action."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from oopswatch.kernel import Checkpoint
from oopswatch.kernel.stream.checkpoint import StreamMemory
from oopswatch.store import cursors
from oopswatch.store.db import database, schema
from oopswatch.store.machines import boots
from oopswatch.store.transactions import reads
from tests.support.intake import BANNER, CHATTER, append, warning
from tests.support.logs import ROOT
from tests.support.waiting import eventually

PANIC = b"[  813.000000] Kernel panic - not syncing: Attempted to kill init!\n"


async def boots_since(rig, crash):
    await rig.until(lambda: not any(each.behind for each in rig.intake.consoles()))
    return await reads(boots.since)(
        rig.store, crash.machine, crash.to_dict(), rig.clock.now() - 100
    )


async def until_rebooted(rig, crash):
    for _ in range(3_000):
        if await boots_since(rig, crash):
            return True
        rig.clock.skip(0.01)
        await asyncio.sleep(0.01)
    return False


@pytest.mark.parametrize("reboot", [BANNER, b"[    2.500000] a quiet boot\n"])
async def test_a_reboot_is_stored_at_once_even_after_a_restart(rig, tmp_path, reboot):
    (log := tmp_path / "vm.log").write_bytes(BANNER + PANIC)
    await rig.start(log, from_start=True)
    (crash,) = await rig.until(lambda: rig.crashes)
    await rig.stop()
    await rig.start(log)
    assert await boots_since(rig, crash) == 0
    append(log, reboot)
    assert await until_rebooted(rig, crash)


async def test_another_console_of_the_machine_can_show_the_reboot(rig, tmp_path):
    serial, journal = tmp_path / "serial.log", tmp_path / "journal.log"
    serial.write_bytes(PANIC)
    journal.write_bytes(CHATTER)
    await rig.start(serial, journal, from_start=True, machine="db1")
    (crash,) = await rig.until(lambda: rig.crashes)
    assert await boots_since(rig, crash) == 0
    append(journal, BANNER)
    assert await until_rebooted(rig, crash)


async def test_a_panic_from_pstore_is_of_a_boot_that_is_over(rig, tmp_path):
    (tmp_path / "dmesg-ramoops-0").write_bytes(b"Panic#1 Part1\n<0>" + PANIC)
    await rig.start(f"pstore:{tmp_path}")
    (crash,) = await rig.until(lambda: rig.crashes)
    assert await boots_since(rig, crash) == 1


@pytest.mark.parametrize("is_there_at_first", [True, False])
async def test_a_file_in_utf16_is_down_with_the_cause(rig, tmp_path, is_there_at_first):
    text = warning("f").decode().encode("utf-16")
    (log := tmp_path / "vm.log").write_bytes(text * is_there_at_first)
    await rig.start(log)
    append(log, text * (not is_there_at_first))
    await eventually(lambda: "UTF-16" in str(rig.health.problems()))


@pytest.mark.parametrize("release", ["schema-5", "schema-7"])
def test_what_a_released_parser_had_learnt_outlasts_the_upgrade(tmp_path, release):
    with closing(sqlite3.connect(path := tmp_path / database.FILE_NAME)) as db:
        db.executescript((ROOT / "tests/store/released" / release / "dump.sql").read_text())
    schema.migrate(path)
    with closing(database.connect(path)) as db:
        (saved,) = (
            each for key, each in cursors.load_all(db).items() if "drivers" in key and each.memory
        )
    memory = StreamMemory.load(Checkpoint(saved.offset, saved.memory))
    assert memory.calls
    assert memory.sightings[0].uptime_s == 10.001
    assert memory.machine(None).expects_boot is False
