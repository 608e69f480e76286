"""Pruning beside a running intake: what is deleted, and that nothing is then missed or repeated."""

import asyncio
import os
import time

from prometheus_client import CollectorRegistry

from oopswatch.consoles.spool import spool_folder
from oopswatch.intake.settings import SpoolSettings
from oopswatch.retention.pruner import Pruner
from oopswatch.retention.settings import RetentionSettings
from oopswatch.runtime.health import Health
from oopswatch.store import Batch, Cursor
from tests.support.clock import FastForwardClock
from tests.support.intake import CHATTER, append, warning
from tests.support.stores import counts

DAY_S = 86_400
NOTHING = RetentionSettings.model_construct(max_report_bytes=0, max_crashes=0, max_spool_bytes=0)
SMALL_SPOOL = SpoolSettings(max_bytes_per_console=256 * 1024)
PAST_THE_LOOK_BACK = CHATTER * 3000


async def prune(rig, settings=NOTHING, *, days_later=0):
    clock = FastForwardClock()
    clock.skip(days_later * DAY_S)
    registry = CollectorRegistry()
    pruner = Pruner(
        rig.store, rig.folder / "spool", registry, rig.intake.while_closed, Health(clock)
    )
    await pruner.prune_database(settings)
    await pruner.prune_streams(settings)
    return lambda name, **labels: registry.get_sample_value(f"oopswatch_{name}", labels)


def segments(rig):
    return sorted((rig.folder / "spool").glob("*/*.log"))


async def leave_spool(rig, address, *, age_s=0, bookmark=None):
    """What a console that is gone has left."""
    segment = spool_folder(rig.folder / "spool", address) / f"{0:020}.log"
    segment.parent.mkdir(parents=True)
    segment.write_bytes(b"x" * 1000)
    os.utime(segment, (time.time() - age_s,) * 2)
    await rig.store.commit(Batch(f"spool {address}", (), Cursor(bookmark=bookmark)))
    return segment


async def send(rig, fifo, data):
    goal = rig.metric("read_bytes_total") + len(data)
    await asyncio.to_thread(fifo.write_bytes, data)
    await rig.has_read(goal)


async def test_counts_stay_exact_when_a_pruned_file_is_read_again(rig, tmp_path):
    log = tmp_path / "vm.log"
    log.touch()
    for boot in range(1, 4):
        await rig.start(log, from_start=True)
        append(log, (warning("looping") + CHATTER * 20) * 30)
        await rig.expect(*["looping"] * 30 * boot)
        await rig.stop()
        await rig.start()
        metric = await prune(rig, days_later=31)
        assert metric("pruned_total", what="crash") > 0
        assert await counts(rig.store) == {"WARNING in looping": 30 * boot}
        await rig.stop()


async def test_a_file_that_had_a_crash_is_known_when_it_returns_after_months(rig, tmp_path):
    log, away = tmp_path / "vm.log", tmp_path / "unmounted"
    log.write_bytes(warning("old") * 5 + PAST_THE_LOOK_BACK)
    await rig.start(log, from_start=True)
    await rig.expect(*["old"] * 5)
    await rig.stop()
    log.rename(away)
    await rig.start()
    await prune(rig, days_later=100)
    await rig.stop()
    away.rename(log)
    append(log, warning("new"))
    await rig.start(log, from_start=True)
    await rig.expect(*["old"] * 5, "new")
    assert await counts(rig.store) == {"WARNING in old": 5, "WARNING in new": 1}


async def test_a_console_in_use_keeps_its_last_segment_and_reads_on(rig, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    await rig.start(fifo, spool=SMALL_SPOOL)
    await send(rig, fifo, PAST_THE_LOOK_BACK + warning("before"))
    await rig.expect("before")
    *spent, last = segments(rig)
    assert spent
    await prune(rig, days_later=31)
    assert segments(rig) == [last]
    await send(rig, fifo, PAST_THE_LOOK_BACK * 3 + warning("after"))
    await rig.expect("before", "after")
    assert rig.health.problems() == []


async def test_the_status_of_a_file_that_has_gone_is_kept_as_long_as_a_spool(rig, tmp_path):
    (log := tmp_path / "vm.log").touch()
    await rig.start(tmp_path / "*.log")
    await rig.until(lambda: rig.states.get(str(log)) == "up")
    log.unlink()
    await rig.until(lambda: str(log) not in rig.states)
    for days_later, kept in ((1, 1), (31, 0)):
        await prune(rig, RetentionSettings(), days_later=days_later)
        assert len(list(rig.folder.glob("spool/*"))) == kept


async def test_a_console_that_returns_to_no_spool_has_its_next_crash_counted(rig, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    for boot in (1, 2):
        await rig.start(fifo)
        await send(rig, fifo, warning("again"))
        await rig.expect(*["again"] * boot)
        await rig.stop()
        await rig.start()
        await prune(rig, days_later=31)
        assert list((rig.folder / "spool").iterdir()) == []
        assert await counts(rig.store) == {"WARNING in again": boot}
        await rig.stop()


async def test_the_oldest_spools_go_until_the_rest_fit(rig):
    await rig.start()
    left = [await leave_spool(rig, f"unix:/vm{age_s}", age_s=age_s) for age_s in (10, 40, 20, 30)]
    metric = await prune(rig, RetentionSettings(max_spool_bytes=2500))
    assert segments(rig) == [left[0], left[2]]
    assert metric("state_bytes", part="spool") == 2000
    assert metric("state_bytes", part="database") > 0


async def test_a_spool_with_no_cursor_yet_goes_only_by_age(rig):
    await rig.start()
    segment = await leave_spool(rig, "unix:/vm")
    segment.parent.rename(segment.parent.with_name("unknown"))
    await prune(rig)
    assert len(segments(rig)) == 1
    await prune(rig, days_later=31)
    assert segments(rig) == []


async def test_only_cursors_that_lead_nowhere_are_forgotten(rig, tmp_path):
    await rig.start()
    await leave_spool(rig, "unix:/gone")
    await leave_spool(rig, "journal:", bookmark="s=1")
    (tmp_path / "here.log").touch()
    kept = {f"direct {tmp_path}/here.log", "edge:a1"}
    for stream in (*kept, f"direct {tmp_path}/gone.log"):
        await rig.store.commit(Batch(stream, (), Cursor()))
    await prune(rig, days_later=29)
    assert len(await rig.store.cursors()) == 5
    await prune(rig, days_later=31)
    assert set(await rig.store.cursors()) == {*kept, "spool journal:"}
