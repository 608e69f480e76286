import asyncio
import threading

import pytest

from oopswatch.consoles import spool as spool_module
from oopswatch.consoles.spool import Spools, spool_folder
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.runtime.health import Health
from tests.support.clock import FastForwardClock
from tests.support.waiting import eventually

MAX_BYTES = 800
GONE = ConsoleStatus(name="vm", source="vm", state="gone", since=0)


@pytest.fixture
def health():
    return Health(FastForwardClock())


@pytest.fixture
async def spools(tmp_path, health):
    opened = Spools(tmp_path / "spool", MAX_BYTES, health)
    yield opened
    opened.close()


async def read_all(spool):
    first, content = await spool.read(0, 64)
    while first + len(content) < spool.end:
        start, data = await spool.read(first + len(content), 64)
        assert start == first + len(content)
        content += data
    return first, content


async def test_offsets_go_on_across_runs(spools):
    for piece in (b"first ", b"second"):
        spool = await spools.open("vm", pytest.fail)
        spool.append(piece)
        await spool.close(GONE)
    assert await read_all(spool) == (0, b"first second")


async def test_only_the_latest_bytes_are_kept(spools, tmp_path):
    spool, written = await spools.open("vm", pytest.fail), bytes(range(251)) * 20
    for start in range(0, len(written), 333):
        spool.append(written[start : start + 333])
        await spool.flush()
        assert sum(each.stat().st_size for each in tmp_path.rglob("*.log")) <= MAX_BYTES
    first, content = await read_all(spool)
    assert content == written[first:]
    assert len(content) >= MAX_BYTES * 3 // 4
    await spool.close(GONE)


async def test_a_stalled_disk_costs_counted_bytes_and_no_waiting(spools, health, monkeypatch):
    monkeypatch.setattr(spool_module, "MAX_UNWRITTEN_BYTES", 15)
    losses, disk = [], threading.Event()
    spool = await spools.open("vm", losses.append)
    spools._call(disk.wait)
    for letter in b"abcd":
        spool.append(bytes([letter]) * 10)
    assert "too slow" in health.problems()[0]
    disk.set()
    await spool.flush()
    spool.append(b"later")
    assert losses == [10, 10]
    assert await spool.read(0, 100) == (0, b"a" * 10 + b"b" * 10)
    assert await spool.read(20, 100) == (40, b"later")
    await spool.close(GONE)


async def test_a_failing_disk_is_counted_named_and_recovered_from(spools, health, tmp_path):
    (tmp_path / "spool").write_text("in the way")
    losses = []
    spool = await spools.open("vm", losses.append)
    spool.append(b"lost")
    await spool.flush()
    assert losses == [4]
    assert "Not a directory" in health.problems()[0]
    (tmp_path / "spool").unlink()
    spool.append(b"kept")
    assert await spool.read(0, 100) == (4, b"kept")
    assert not health.problems()
    await spool.close(GONE)


def test_any_name_gets_its_own_folder_directly_under_the_root(tmp_path):
    names = ["..", "../../etc", "a/b", "a-b", "-", "x" * 5000, "\x1b[2J\n"]
    folders = {spool_folder(tmp_path, name) for name in names}
    assert len(folders) == len(names)
    assert all(each.parent == tmp_path and len(each.name) < 100 for each in folders)


async def test_health_recovers_although_the_console_stays_quiet(spools, health, tmp_path):
    running = asyncio.create_task(spools.run())
    (tmp_path / "spool").write_text("in the way")
    spool = await spools.open("vm", lambda count: None)
    spool.append(b"lost")
    await eventually(health.problems)
    (tmp_path / "spool").unlink()
    await eventually(lambda: not health.problems() or health.clock.skip(1))
    assert list(tmp_path.glob("spool/*/*")) == []
    running.cancel()


async def test_one_console_that_works_does_not_hide_one_that_fails(spools, health, tmp_path):
    (tmp_path / "spool").mkdir()
    spool_folder(tmp_path / "spool", "bad").write_text("in the way")
    opened = [await spools.open(name, lambda count: None) for name in ("bad", "good")]
    for spool in opened:
        spool.append(b"text")
        await spool.flush()
    assert health.problems()
    assert [spool.is_working for spool in opened] == [False, True]
    for spool in opened:
        await spool.close(GONE)
    assert not health.problems()


async def test_many_busy_spools_are_all_written(spools, tmp_path):
    opened = [await spools.open(f"vm{number}", pytest.fail) for number in range(70)]
    flushing = asyncio.create_task(spools.run())

    def keep_busy():
        for spool in opened:
            spool.append(b"x")
        return len({path.parent for path in tmp_path.rglob("*.log")}) == len(opened)

    assert await eventually(keep_busy)
    flushing.cancel()
