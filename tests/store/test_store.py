"""Commits are all or nothing, and the store says what it did."""

import asyncio
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import replace

import pytest
from prometheus_client import CollectorRegistry

from oopswatch.store import Alert, Batch, Cursor, StoreError, metrics
from oopswatch.store.db import database
from oopswatch.store.direct import visiting
from oopswatch.store.recording import joining
from tests.support.clock import FastForwardClock
from tests.support.stores import (
    announce_new_bugs,
    counts,
    crash,
    decide,
    execute,
    in_time,
    open_store,
    put,
    rows,
)
from tests.support.waiting import DEADLINE_S, eventually


async def test_cursors_and_ids_survive_a_restart(tmp_path):
    cursor = Cursor(2, 1 << 40, memory="{}", reached=7, bookmark='{"inode": 7}')
    async with open_store(tmp_path) as store:
        assert await store.cursor("vm1") is None
        await store.commit(Batch("vm1", (), cursor))
        crash_id = store.crash_id("vm1", 2, 100)
    async with open_store(tmp_path) as store:
        assert await store.cursors() == {"vm1": cursor}
        assert store.crash_id("vm1", 2, 100) == crash_id


async def test_ids_differ_by_store_stream_generation_and_offset(tmp_path):
    async with open_store(tmp_path / "a") as one, open_store(tmp_path / "b") as other:
        places = [("vm", 1, 11), ("vm1", 1, 1), ("vm", 11, 1), ("vm", 1, 1)]
        assert len({store.crash_id(*place) for store in (one, other) for place in places}) == 8


async def test_a_failed_commit_leaves_nothing_and_spares_its_neighbours(tmp_path):
    async with open_store(tmp_path) as store:
        crashes = [crash(f"bug {n}", source=f"vm{n}") for n in range(6)]
        crashes[3] = replace(crashes[3], registers={"RAX": object()})
        commits = [put(store, each) for each in crashes]
        outcomes = await asyncio.gather(*commits, return_exceptions=True)
        assert [n for n, each in enumerate(outcomes) if isinstance(each, StoreError)] == [3]
        for table in ("bugs", "crashes", "reports", "outbox", "cursors"):
            assert await rows(store, f"SELECT count(*) FROM {table}") == [(5,)]


async def test_a_faulty_policy_costs_neither_the_crash_nor_another_policys_alerts(tmp_path):
    def faulty(result, history):
        if result.bug.count == 1:
            raise RuntimeError("a faulty rule")
        return [] if history.told("pager") else [Alert("pager", "bug.new", {})]

    async with open_store(tmp_path, [faulty, announce_new_bugs]) as store:
        assert (await put(store, crash())).counted
        assert "a faulty rule" in store.health.problems()[0]
        await put(store, crash(), 1)
        assert await rows(store, "SELECT target FROM outbox ORDER BY seq") == [
            ("hook",),
            ("pager",),
        ]
        assert store.health.problems() == []


async def test_jobs_that_wait_together_share_a_transaction(tmp_path):
    clock = FastForwardClock()
    clock.monotonic = lambda: 0
    statements, all_queued = [], threading.Event()

    def trace(db):
        db.set_trace_callback(statements.append)
        all_queued.wait(DEADLINE_S)

    async with open_store(tmp_path, clock=clock) as store:
        jobs = asyncio.gather(store.write(trace), *(execute(store, "SELECT 1") for _ in range(50)))
        asyncio.get_running_loop().call_soon(all_queued.set)
        await jobs
    assert (statements.count("SELECT 1"), statements.count("COMMIT")) == (50, 1)


async def test_a_locked_database_shows_in_health_and_a_retried_job_outwaits_it(tmp_path):
    async with open_store(tmp_path) as store:
        await execute(store, "PRAGMA busy_timeout = 10")
        with closing(sqlite3.connect(tmp_path / database.FILE_NAME)) as intruder:
            intruder.execute("BEGIN IMMEDIATE")
            storing = asyncio.create_task(store.retrying(lambda: put(store, crash())))
            await eventually(lambda: store.is_out)
            assert "locked" in store.health.problems()[0]
            assert await counts(store) == {}
        await in_time(store, storing.done)
        assert storing.result().counted
        assert store.health.problems() == []


async def test_only_an_outage_is_retried(tmp_path):
    async with open_store(tmp_path) as store:
        with pytest.raises(StoreError, match="needs an id"):
            await store.retrying(lambda: store.commit(Batch("vm1", [crash()])))


async def test_a_full_disk_moves_no_cursor(tmp_path):
    big = crash(report="".join(f"{number**7:x}\n" for number in range(5000)))
    async with open_store(tmp_path) as store:
        await execute(store, "PRAGMA max_page_count = 1")
        with pytest.raises(StoreError, match="full"):
            await put(store, big)
        assert (await store.cursors(), await counts(store)) == ({}, {})
        await execute(store, "PRAGMA max_page_count = 100000")
        assert (await put(store, big)).before is None


async def test_subscribers_hear_of_changes_even_if_the_committer_gave_up(tmp_path):
    heard = []
    async with open_store(tmp_path) as store:
        store.subscribe(heard.append)
        abandoned = asyncio.create_task(put(store, crash()))
        await asyncio.sleep(0)
        abandoned.cancel()
        await eventually(lambda: heard)
        await put(store, crash())
        await put(store, crash(revision=1, panicked=True))
        await eventually(lambda: heard[-1].crash.panicked)
        assert store.outbox_event("hook").is_set()
    assert [result.counted for result in heard] == [True, False]


async def test_a_closed_store_refuses_work(tmp_path):
    async with open_store(tmp_path) as store:
        pass
    with pytest.raises(StoreError, match="closed"):
        await put(store, crash())
    with pytest.raises(StoreError, match="closed"):
        await store.cursors()


async def test_metrics_start_at_zero_and_count_each_crash_once(tmp_path):
    registry, gpf = CollectorRegistry(), {"kind": "gpf", "severity": "error"}
    async with open_store(tmp_path, registry=registry) as store:
        assert registry.get_sample_value("oopswatch_crashes_total", gpf) == 0
        for offset in (0, 0, 1):
            await put(store, crash(), offset)
        assert registry.get_sample_value("oopswatch_crashes_total", gpf) == 2
        assert registry.get_sample_value("oopswatch_bugs", {"state": "open"}) == 1
        assert registry.get_sample_value("oopswatch_bugs", {"state": "muted"}) == 0


async def test_console_labels_are_opted_in_and_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_LABEL_SETS", 2)
    registry = CollectorRegistry()
    async with open_store(tmp_path, registry=registry, metric_labels=["rack"]) as store:
        for offset, rack in enumerate("abcda"):
            await put(store, crash(labels={"rack": rack, "slot": str(offset)}), offset)
        by_rack = [
            registry.get_sample_value(
                "oopswatch_crashes_total", {"kind": "gpf", "severity": "error", "rack": rack}
            )
            for rack in ("a", "b", "c", "other")
        ]
    assert by_rack == [2, 1, None, 2]


async def test_past_the_limit_on_bugs_crashes_are_kept_by_kind_and_announced_once(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(joining, "MAX_BUGS", 2)
    registry, overflow = CollectorRegistry(), "too many bugs: further gpf crashes"
    async with open_store(tmp_path, registry=registry) as store:
        seen = [await put(store, crash(title), offset) for offset, title in enumerate("abcda")]
        await put(store, crash("c, revised", revision=1), 2)
        assert await counts(store) == {"a": 2, "b": 1, overflow: 2}
        assert seen[3].crash.title == "d"
        assert await rows(store, "SELECT count(*) FROM outbox") == [(3,)]
        assert registry.get_sample_value("oopswatch_ungrouped_crashes_total") == 2
        await in_time(store, lambda: "2 bugs are unresolved" in str(store.health.problems()))

        for result in seen[:2]:
            await decide(store).resolve([result.bug.id])
        await in_time(store, lambda: not store.health.problems())
        assert (await put(store, crash("d"), 9)).bug.title == "d"


async def test_health_clears_although_nobody_tries_again(tmp_path):
    async with open_store(tmp_path) as store:
        await execute(store, "PRAGMA busy_timeout = 10")
        with closing(sqlite3.connect(tmp_path / database.FILE_NAME)) as intruder:
            intruder.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="locked"):
                await put(store, crash())
        await in_time(store, lambda: not store.health.problems())


async def test_a_write_that_hangs_shows_in_health(tmp_path):
    disk_answers = threading.Event()
    async with open_store(tmp_path) as store:
        writing = asyncio.create_task(store.write(lambda db: disk_answers.wait(DEADLINE_S)))
        await in_time(store, lambda: "under way" in str(store.health.problems()))
        disk_answers.set()
        await writing
        await eventually(lambda: not store.health.problems())


async def test_a_command_gets_its_turn_while_the_daemon_writes_without_pause(tmp_path):
    def command():
        with visiting(tmp_path, write=True):
            return len(written)

    async with open_store(tmp_path) as store:
        written = []
        jobs = [store.write(lambda db: written.append(time.sleep(0.06))) for _ in range(40)]
        storm = asyncio.gather(*jobs)
        await eventually(lambda: written)
        assert await asyncio.to_thread(command) < len(jobs)
        storm.cancel()
        await asyncio.gather(storm, return_exceptions=True)


async def test_the_kernel_can_be_a_label_of_the_metrics(tmp_path):
    registry, labels = CollectorRegistry(), {"kind": "gpf", "severity": "error", "kernel": "6.1"}
    async with open_store(tmp_path, registry=registry, metric_labels=["kernel"]) as store:
        await put(store, crash(kernel="6.1"))
    assert registry.get_sample_value("oopswatch_crashes_total", labels) == 1
