"""Pruning reports, crash rows and alerts, in a real store."""

import asyncio
import random
from dataclasses import replace

import pytest
from prometheus_client import CollectorRegistry

from oopswatch.retention import pruner
from oopswatch.retention.pruner import Pruner
from oopswatch.retention.settings import RetentionSettings
from oopswatch.store import Batch, Cursor, pruning
from tests.support.stores import counts, crash, execute, in_time, open_store, put, rows
from tests.support.waiting import eventually

DAY_S = 86_400
NOTHING = RetentionSettings.model_construct(max_report_bytes=0, max_crashes=0)


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path) as opened:
        yield opened


@pytest.fixture
async def in_background(store):
    tasks = []
    yield lambda work: tasks.append(asyncio.create_task(work))
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def pruner_of(store, *, days_later=0, registry=None):
    store.clock.wall_error_s = days_later * DAY_S
    return Pruner(store, store.folder, registry or CollectorRegistry(), None, store.health)


async def put_many(store, found, offsets, *, cursor=None, machine=None):
    """Commit a crash at each offset, and by default a cursor that is past them all."""
    crashes = [
        replace(found, id=store.crash_id(found.source, 0, at), offset=at, uptime_s=at)
        for at in offsets
    ]
    cursor = Cursor(0, max(offsets) + 1 if cursor is None else cursor)
    return await store.commit(Batch(found.source, crashes, cursor, machine))


async def reported(store, source="vm1"):
    query = f"SELECT offset FROM crashes JOIN reports ON crash = seq WHERE source = '{source}'"
    return sorted(offset for (offset,) in await rows(store, query))


async def remembered(store):
    return sorted(offset for (offset,) in await rows(store, "SELECT offset FROM crashes"))


async def test_old_reports_go_but_a_bugs_first_and_latest_stay(store):
    await put_many(store, crash("a"), range(5))
    await put_many(store, crash("b"), [5])
    await pruner_of(store, days_later=29).prune_database(RetentionSettings())
    assert await reported(store) == [0, 1, 2, 3, 4, 5]
    await pruner_of(store, days_later=31).prune_database(RetentionSettings())
    assert await reported(store) == [0, 4, 5]
    assert await counts(store) == {"a": 5, "b": 1}


async def test_first_and_latest_go_by_when_a_crash_happened(store):
    for offset, day in enumerate((15, 28, 1, 10)):
        await put(store, crash(time=f"2020-02-{day:02}T00:00:00Z"), offset)
    await pruner_of(store).prune_database(NOTHING)
    assert await reported(store) == [1, 2]


async def test_a_crash_loop_makes_room_at_its_own_cost(store):
    await put_many(store, crash("rare", source="vm2"), range(5))
    await put_many(store, crash("loop"), range(100))
    [(size,)] = await rows(store, "SELECT max(length(content)) FROM reports")
    await pruner_of(store).prune_database(RetentionSettings(max_report_bytes=10 * size))
    assert await reported(store, "vm2") == [0, 1, 2, 3, 4]
    assert await reported(store) == [0, *range(92, 100)]


async def test_a_report_that_became_the_latest_since_it_was_chosen_stays(store):
    await put_many(store, crash(), range(3))
    chosen = await pruning.surplus_reports(store, 0, 0)
    await put(store, crash("another bug", revision=1), 2)
    assert await pruning.delete_reports(store, chosen) == 0


async def test_a_crash_is_remembered_until_the_cursor_has_passed_it(store):
    await put_many(store, crash(), range(10), cursor=6)
    await pruner_of(store).prune_database(NOTHING)
    assert await remembered(store) == [0, 6, 7, 8, 9]
    again = await put_many(store, crash(), range(6, 10))
    assert not any(result.changed for result in again)
    assert await counts(store) == {crash().title: 10}


async def test_a_new_generation_passes_every_crash_of_the_old(store):
    await put_many(store, crash(), range(100, 105), cursor=0)
    await store.commit(Batch("vm1", (), Cursor(generation=1)))
    await pruner_of(store).prune_database(NOTHING)
    assert await remembered(store) == [100, 104]


async def test_a_copy_that_is_read_again_is_not_counted(store):
    await put_many(store, crash(), range(10), machine="db1")
    copy = crash(source="journal")
    await put_many(store, copy, [5], cursor=0, machine="db1")
    await pruner_of(store).prune_database(NOTHING)
    await put_many(store, copy, [5], machine="db1")
    assert await counts(store) == {crash().title: 10}


async def test_only_alerts_that_went_out_are_deleted(store):
    states = ("delivered", "digested", "held", "pending", "refused")
    for number, state in enumerate(states, 1):
        await put(store, crash(state), number)
        await execute(store, f"UPDATE outbox SET state = '{state}' WHERE seq = {number}")
    await pruner_of(store).prune_database(NOTHING)
    assert len(await rows(store, "SELECT state FROM outbox")) == len(states)
    assert await pruning.surplus_alerts(store, 0, keep=1) == [1]
    await pruner_of(store, days_later=31).prune_database(RetentionSettings())
    assert sorted(await rows(store, "SELECT state FROM outbox")) == [(s,) for s in states[2:]]


async def test_the_file_shrinks_when_the_limit_is_lowered(store, monkeypatch):
    monkeypatch.setattr(pruning, "_SPARE_PAGES", 10)
    await put_many(store, crash(report=random.Random(0).randbytes(20_000).hex()), range(100))
    [(before,)] = await rows(store, "PRAGMA page_count")
    await pruner_of(store).prune_database(NOTHING)
    [(after,)] = await rows(store, "PRAGMA page_count")
    assert after < before / 4


async def test_a_crash_loop_does_not_wait_for_the_next_minute(store, monkeypatch, in_background):
    monkeypatch.setattr(pruner, "CRASHES_BETWEEN_PASSES", 50)
    registry = CollectorRegistry()
    in_background(pruner_of(store, registry=registry).run(NOTHING))
    for end in (50, 100, 150):
        await put_many(store, crash(), range(end - 50, end))
        await eventually(
            lambda end=end: (
                registry.get_sample_value("oopswatch_pruned_total", {"what": "crash"}) == end - 2
            )
        )
    assert await remembered(store) == [0, 149]
    assert await counts(store) == {crash().title: 150}


async def test_a_pass_that_fails_is_a_problem_and_not_the_end(store, in_background):
    await execute(store, "ALTER TABLE crash_copies RENAME TO hidden")
    in_background(pruner_of(store).run(NOTHING))
    await eventually(lambda: any("prune the database" in each for each in store.health.problems()))
    await execute(store, "ALTER TABLE hidden RENAME TO crash_copies")
    await in_time(store, lambda: not store.health.problems())
