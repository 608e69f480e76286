"""Files on a dead mount hold up no other console, and no other user of threads."""

import asyncio
import os
import threading

import pytest

from oopswatch.sources.file.logfile import LogFile
from oopswatch.sources.settings import SourceSettings
from tests.support.intake import append, warning


@pytest.fixture
def mount_is_back():
    event = threading.Event()
    yield event
    event.set()


async def test_hung_reads_delay_no_other_file(rig, tmp_path, monkeypatch, mount_is_back):
    read, hung = LogFile.read, []

    def hanging(file):
        if "dead" in file.path.name:
            hung.append(file.path)
            mount_is_back.wait()
        return read(file)

    monkeypatch.setattr(LogFile, "read", hanging)
    for name in ("alive", *(f"dead{number}" for number in range(40))):
        (tmp_path / f"{name}.log").touch()
    await rig.start(tmp_path / "*.log")
    await rig.until(lambda: len(hung) == 40)
    append(tmp_path / "alive.log", warning("unharmed"))
    await rig.expect("unharmed")
    assert await asyncio.wait_for(asyncio.to_thread(lambda: "resolved"), 30) == "resolved"


async def test_a_folder_that_hangs_does_not_blind_the_watcher(
    rig, tmp_path, monkeypatch, mount_is_back
):
    stat, dead = os.stat, tmp_path / "dead"

    def hanging(path, **options):
        if str(path).startswith(str(dead)):
            mount_is_back.wait()
        return stat(path, **options)

    (log := tmp_path / "vm.log").touch()
    dead.mkdir()
    monkeypatch.setattr(os, "stat", hanging)
    await rig.start()
    rig.intake.apply(SourceSettings(source=str(each)) for each in (dead / "vm.log", log))
    await rig.until(lambda: rig.states.get(str(log)) == "up")
    append(log, warning("noticed"))
    await rig.expect("noticed")
