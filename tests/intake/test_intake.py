"""What the watchdog, symbols and retention rely on."""

import asyncio
import threading
from dataclasses import replace

import pytest

from oopswatch.consoles.spool import Spools
from oopswatch.sources.settings import SourceSettings
from tests.support.intake import intake_rig, warning
from tests.support.waiting import eventually


async def test_the_probe_waits_for_a_stuck_disk_but_not_for_a_source_that_is_down(rig, tmp_path):
    await rig.start(tmp_path / "absent.log")
    await rig.intake.probe()
    disk = threading.Event()
    rig.intake._consoles.spools._call(disk.wait)
    probe = asyncio.create_task(rig.intake.probe())
    try:
        done, _ = await asyncio.wait([probe], timeout=0.05)
        assert not done
    finally:
        disk.set()
    await probe


async def test_a_part_that_dies_ends_the_intake(tmp_path, monkeypatch):
    async def die(_spools):
        raise MemoryError

    monkeypatch.setattr(Spools, "run", die)
    with pytest.raises(ExceptionGroup) as failure:
        async with intake_rig(tmp_path) as rig:
            await rig.start()
            await asyncio.Event().wait()
    assert failure.group_contains(MemoryError)


async def test_crashes_are_enriched_or_else_stored_as_they_are(rig, tmp_path):
    async def enrich(crash, settings):
        if crash.function == "hangs":
            await asyncio.Event().wait()
        if crash.function == "fails":
            raise OSError
        return replace(crash, hardware=settings.vmlinux)

    log = tmp_path / "vm.log"
    await rig.start(log, vmlinux="vmlinux", enrich=enrich)
    log.write_bytes(warning("hangs") + warning("fails") + warning("works"))
    await rig.expect("hangs", "fails", "works")
    assert [crash.hardware for crash in rig.crashes] == [None, None, "vmlinux"]


async def test_a_console_stays_closed_while_it_is_cleaned_up(rig, tmp_path):
    open_log, closed_log = tmp_path / "open.log", tmp_path / "closed.log"
    await rig.start(open_log)
    async with rig.intake.while_closed(str(open_log)) as is_closed:
        assert not is_closed
    async with rig.intake.while_closed(str(closed_log)) as is_closed:
        assert is_closed
        rig.intake.apply([SourceSettings(source=str(closed_log))])
        await eventually(lambda: not rig.states)
    await eventually(lambda: str(closed_log) in rig.states)
