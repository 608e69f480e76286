"""What goes wrong around a stream must cost as little as possible, and never go uncounted."""

import asyncio
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from oopswatch.intake import SpoolSettings
from oopswatch.kernel import LiveParser
from oopswatch.sources.settings import SourceSettings
from oopswatch.store import StoreError
from oopswatch.store.db.database import FILE_NAME
from tests.support.intake import CHATTER, append, halves, warning
from tests.support.waiting import eventually


@pytest.fixture
def fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    return tmp_path / "fifo"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "vm.log").touch()
    return tmp_path / "vm.log"


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr("oopswatch.intake.committer.MAX_AHEAD", 2)
    monkeypatch.setattr("oopswatch.intake.committer.MAX_HELD", 2)


def stall(store):
    """Hold every commit until the returned event is set."""
    released, commit = asyncio.Event(), store.commit

    async def held(*args):
        await released.wait()
        return await commit(*args)

    store.commit = held
    return released


async def send(rig, path, data):
    """Write, and wait until it is read. A FIFO holds 64 kB, so this fails if reading stalls."""
    read = rig.metric("read_bytes_total")
    await asyncio.to_thread(append, path, data)
    await rig.has_read(read + len(data))


@pytest.mark.parametrize("kind", ["fifo", "log"])
async def test_unread_input_is_not_silence(rig, request, kind):
    path = request.getfixturevalue(kind)
    head, tail = halves("stalled")
    await rig.start(path)
    await send(rig, path, head)
    append(path, tail)
    rig.clock.skip(60)
    await rig.expect("stalled")
    assert rig.crashes[0].revision == 0


async def test_a_stalled_store_stops_no_reading_and_loses_nothing(rig, fifo, little_room):
    await rig.start(fifo)
    released = stall(rig.store)
    functions = [f"f{number}" for number in range(20)]
    await send(rig, fifo, b"".join(warning(each) + CHATTER * 500 for each in functions))
    assert rig.crashes == []
    released.set()
    await rig.expect(*functions)


async def test_a_locked_database_is_waited_out(rig, fifo):
    await rig.start(fifo)
    with closing(sqlite3.connect(rig.folder / FILE_NAME, timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        await send(rig, fifo, warning("first") + CHATTER * 5000 + warning("second"))
    await rig.expect("first", "second")


async def test_a_flood_that_outruns_a_working_store_loses_nothing(rig, fifo, little_room):
    await rig.start(fifo, spool=SpoolSettings(max_bytes_per_console=256 * 1024))
    await send(rig, fifo, (warning("again") + CHATTER * 50) * 500)
    await rig.expect(*["again"] * 500)


async def test_what_overruns_the_spool_is_counted(rig, fifo, little_room, monkeypatch):
    monkeypatch.setattr("oopswatch.intake.committer.STALLED_S", 0.01)
    await rig.start(fifo, spool=SpoolSettings(max_bytes_per_console=256 * 1024))
    released = stall(rig.store)
    await send(rig, fifo, warning("a") + warning("b") + warning("c") + CHATTER * 20_000)
    await send(rig, fifo, warning("latest"))
    released.set()
    await rig.expect("a", "b", "c", "latest")
    assert rig.metric("lost_bytes_total", reason="spool_overrun") > 256 * 1024


@pytest.mark.parametrize("kind", ["fifo", "log"])
async def test_stopping_gives_up_on_a_stalled_store_and_the_next_run_catches_up(
    rig, request, kind, little_room
):
    path = request.getfixturevalue(kind)
    await rig.start(path)
    await send(rig, path, warning("stored"))
    await rig.expect("stored")
    stall(rig.store)
    await send(rig, path, b"".join(map(warning, "abcd")))
    stopping = asyncio.create_task(rig.stop())
    await rig.until(stopping.done)
    await rig.start(path)
    await rig.expect("stored", *"abcd")


async def test_a_deleted_spool_does_not_make_a_new_crash_look_known(rig, fifo):
    for runs in (1, 2):
        await rig.start(fifo)
        await send(rig, fifo, warning("same"))
        await rig.expect(*["same"] * runs)
        await rig.stop()
        shutil.rmtree(rig.folder / "spool")


async def test_crashes_are_stored_while_the_spool_cannot_be_written(rig, fifo):
    (rig.folder / "spool").write_text("in the way")
    await rig.start(fifo)
    await send(rig, fifo, warning("stored"))
    await rig.expect("stored")
    assert rig.metric("lost_bytes_total", reason="spool_write") == len(warning("stored"))
    assert "spool" in rig.health.problems()[0]


async def test_a_parser_that_raises_costs_only_the_bytes_it_was_given(rig, fifo, log, monkeypatch):
    class Fragile(LiveParser):
        def feed(self, data, now=0.0):
            if b"poison" in data:
                raise RuntimeError
            return super().feed(data, now)

    monkeypatch.setattr("oopswatch.intake.parsing.LiveParser", Fragile)
    await rig.start(fifo, log)
    await send(rig, fifo, warning("before"))
    await rig.expect("before")
    await send(rig, fifo, b"poison\n")
    await eventually(rig.health.problems)
    assert rig.health.problems() == [
        f"{fifo}: The parser failed (RuntimeError), and 7 bytes were skipped"
    ]
    await send(rig, fifo, warning("after"))
    append(log, warning("elsewhere"))
    await rig.expect("before", "after", "elsewhere")
    assert rig.metric("lost_bytes_total", reason="parser_error") == len(b"poison\n")
    assert rig.health.problems() == []
    await send(rig, log, b"poison\n")
    await eventually(rig.health.problems)
    rig.clock.skip(60)
    await rig.until(lambda: not rig.health.problems())


async def test_a_crash_that_the_store_refuses_blocks_no_other(rig, log):
    await rig.start(log)
    commit = rig.store.commit

    async def picky(batch):
        if any(getattr(each, "function", None) == "refused" for each in batch.events):
            raise StoreError("no")
        return await commit(batch)

    rig.store.commit = picky
    append(log, warning("before") + warning("refused") + warning("after"))
    await rig.expect("before", "after")
    await rig.until(lambda: rig.metric("lost_records_total", reason="store_refused") == 1)


async def test_bytes_truncated_before_they_were_read_are_counted(rig, log, little_room):
    await rig.start(log)
    released = stall(rig.store)
    append(log, warning("a") + warning("b") + warning("c") + CHATTER * 20_000)
    await rig.has_read(1)
    size = log.stat().st_size
    os.truncate(log, 0)
    released.set()
    lost = await rig.until(lambda: rig.metric("lost_bytes_total", reason="file_truncated"))
    assert lost + rig.metric("read_bytes_total") == size


async def test_applying_new_settings_leaves_unchanged_sources_alone(rig, fifo, log):
    await rig.start(fifo)
    (before,) = rig.intake.consoles()
    rig.intake.apply(SourceSettings(source=str(each)) for each in (fifo, log))
    await eventually(lambda: rig.states.get(str(log)) == "up")
    assert before in rig.intake.consoles()
    await send(rig, fifo, halves("left_open")[0])
    rig.intake.apply([SourceSettings(source=str(log), name="renamed")])
    await eventually(lambda: rig.states == {"renamed": "up"})
    append(log, warning("later"))
    await rig.until(lambda: sorted(rig.functions) == ["later", "left_open"])
