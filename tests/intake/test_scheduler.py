"""The scheduler's order and timing, and what floods cost the other consoles."""

import asyncio
import os

import pytest

from oopswatch.intake import stream
from oopswatch.intake.committer import MAX_AHEAD
from oopswatch.intake.parsing import StreamParser
from oopswatch.intake.scheduler import MAX_PENALTY_S, Job, Scheduler
from tests.support.clock import FastForwardClock
from tests.support.intake import CHATTER, append, warning
from tests.support.waiting import eventually


class Work(Job):
    """A number of steps that each take `cost_s`, and are noted in `order`."""

    def __init__(self, name, order, clock, steps, cost_s):
        self.name, self.order, self.clock = name, order, clock
        self.steps, self.cost_s = steps, cost_s

    def step(self, now):
        self.order.append(self.name)
        self.clock.skip(self.cost_s)
        self.clock.cpu_s += self.cost_s
        self.steps -= 1
        return self.steps > 0


@pytest.fixture
def clock():
    clock = FastForwardClock()
    clock.cpu_s = 0.0
    return clock


@pytest.fixture
async def scheduler(clock):
    scheduler = Scheduler(clock, cpu_time=lambda: clock.cpu_s)
    running = asyncio.create_task(scheduler.run())
    yield scheduler
    running.cancel()


async def test_floods_take_turns(scheduler, clock):
    order = []
    for name in "abc":
        scheduler.run_soon(Work(name, order, clock, steps=4, cost_s=1), clock.monotonic())
    await eventually(lambda: len(order) == 12)
    assert "".join(order) == "abc" * 4


async def test_a_quiet_job_goes_ahead_of_every_flood(scheduler, clock):
    order = []
    for _ in range(16):
        scheduler.run_soon(Work("flood", order, clock, 10**6, 0.05), clock.monotonic())
    await eventually(lambda: len(order) > 48 or clock.skip(0.1))
    order.clear()
    scheduler.run_soon(Work("quiet", order, clock, 1, 0), clock.monotonic())
    await eventually(lambda: order)
    assert order[0] == "quiet"


async def test_one_crash_does_not_move_a_job_back(scheduler, clock):
    order = []
    crashed = Work("crashed", order, clock, steps=1, cost_s=0.01)
    scheduler.run_soon(crashed, clock.monotonic())
    await eventually(lambda: order)
    for job in (crashed, Work("quiet", order, clock, 1, 0)):
        scheduler.run_soon(job, clock.monotonic())
    await eventually(lambda: len(order) == 3)
    assert order == ["crashed", "crashed", "quiet"]


async def test_a_job_that_becomes_urgent_passes_the_queue_and_runs_once(scheduler, clock):
    order = []
    jobs = [Work(name, order, clock, 1, 0) for name in "abc"]
    for job in jobs:
        scheduler.run_soon(job, clock.monotonic())
    jobs[2].is_urgent = True
    scheduler.run_soon(jobs[2], clock.monotonic())
    scheduler.run_soon(Work("d", order, clock, 1, 0), clock.monotonic())
    await eventually(lambda: "d" in order)
    assert "".join(order) == "cabd"


async def test_an_urgent_flood_is_still_a_flood(scheduler, clock):
    order = []
    flood = Work("flood", order, clock, 10**6, 0.05)
    flood.is_urgent = True
    scheduler.run_soon(flood, clock.monotonic())
    await eventually(lambda: len(order) > 3 or clock.skip(0.1))
    order.clear()
    scheduler.run_soon(Work("quiet", order, clock, 1, 0), clock.monotonic())
    await eventually(lambda: order)
    assert order[0] == "quiet"


async def test_a_flood_is_forgiven(scheduler, clock):
    order = []
    flood = Work("flood", order, clock, steps=1, cost_s=3600)
    scheduler.run_soon(flood, clock.monotonic())
    await eventually(lambda: order)
    clock.skip(MAX_PENALTY_S)
    for job in (flood, Work("quiet", order, clock, 1, 0)):
        scheduler.run_soon(job, clock.monotonic())
    await eventually(lambda: len(order) == 3)
    assert order == ["flood", "flood", "quiet"]


async def test_a_job_runs_once_at_its_time(scheduler, clock):
    order, began = [], clock.monotonic()
    late, early = (Work(name, order, clock, 1, 0) for name in ("late", "early"))
    for job, wait_s in ((late, 7200), (early, 3600), (early, 3600)):
        scheduler.run_at(job, began + wait_s)
    clock.skip(3601)
    await eventually(lambda: order)
    assert order == ["early"]
    clock.skip(3600)
    await eventually(lambda: order == ["early", "late"])


async def test_a_flood_loses_no_crash_while_the_spool_cannot_be_written(rig, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    (rig.folder / "spool").write_text("in the way")
    await rig.start(fifo)
    append(fifo, CHATTER)
    await eventually(rig.health.problems)
    await asyncio.to_thread(append, fifo, (warning("again") + CHATTER * 2000) * 20)
    await rig.expect(*["again"] * 20)


async def test_a_backlog_of_crashes_is_committed_a_few_at_a_time(rig, tmp_path):
    log = tmp_path / "vm.log"
    log.touch()
    await rig.start(log)
    commit, sizes = rig.store.commit, []

    async def counting(batch):
        sizes.append(len(batch.events))
        return await commit(batch)

    rig.store.commit = counting
    append(log, (warning("again") + CHATTER * 800) * 60)
    await eventually(lambda: len(rig.crashes) >= 59)
    assert max(sizes) <= 2 * MAX_AHEAD


async def test_a_lone_crash_waits_behind_only_one_floods_commit(rig, tmp_path):
    floods, quiet = [tmp_path / f"flood{number}" for number in range(4)], tmp_path / "quiet"
    for log in (*floods, quiet):
        log.touch()
    await rig.start(*floods, quiet)
    commit, large, released = rig.store.commit, [], asyncio.Event()

    async def holding_large_batches(batch):
        if len(batch.events) >= MAX_AHEAD:
            large.append(batch.stream)
            await released.wait()
        return await commit(batch)

    rig.store.commit = holding_large_batches
    for log in floods:
        append(log, warning("again") * 100)
    await rig.until(lambda: large)
    append(quiet, warning("lone"))
    await rig.until(lambda: "lone" in rig.functions)
    assert len(large) == 1
    released.set()
    await rig.expect("lone", *["again"] * 400)


async def test_saving_cursors_does_not_make_quiet_text_be_parsed_more_often(
    rig, tmp_path, monkeypatch
):
    feeds, feed = [], StreamParser.feed
    monkeypatch.setattr(StreamParser, "feed", lambda *given: feeds.append(feed(*given)))
    monkeypatch.setattr(stream, "CURSOR_SAVE_S", 2)
    os.mkfifo(fifo := tmp_path / "fifo")
    await rig.start(fifo)
    began = rig.clock.monotonic()
    with fifo.open("wb", buffering=0) as writer:
        for count in range(1, 100):
            writer.write(CHATTER)
            await rig.has_read(count * len(CHATTER))
            rig.clock.skip(0.1)
    assert 0 < len(feeds) <= (rig.clock.monotonic() - began) / stream.GATHER_S + 2
