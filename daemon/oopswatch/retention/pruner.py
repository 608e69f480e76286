"""Applies the retention settings, every minute and whenever crashes pile up."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge

from oopswatch.retention.settings import RetentionSettings
from oopswatch.retention.spools import WhileClosed, prune_cursors, prune_spools
from oopswatch.runtime.health import Health, Problem
from oopswatch.store import CommitResult, Store, StoreError, pruning

INTERVAL_S = 60.0
"""Between passes. Spools wait this long after a start, so sources can find their consoles again."""

CRASHES_BETWEEN_PASSES = 2000
"""A pass starts early after this many, so the limits are exceeded by about 10 MB at most."""

BATCH_ROWS = 5000
"""Rows deleted in one write: more than can be stored meanwhile, so pruning keeps up."""

MAX_DONE_ALERTS = 10_000
"""Sent alerts kept for each target. Without its content, one takes about 200 bytes."""

_PRUNABLE = ("report", "crash", "alert", "spool_segment", "cursor")


class Pruner:
    """Prunes one state folder."""

    def __init__(
        self,
        store: Store,
        spool_root: Path,
        registry: CollectorRegistry,
        while_closed: WhileClosed,
        health: Health,
    ) -> None:
        self._store, self._spool_root = store, spool_root
        self._while_closed, self._clock = while_closed, health.clock
        self._crashes_since_pass = 0
        self._piling_up = asyncio.Event()
        self._database_problem, self._spools_problem = (
            Problem(
                health,
                f"cannot prune {part}",
                failed="cannot prune",
                recovered="pruning works again",
                part=part,
            )
            for part in ("the database", "spools")
        )
        self._pruned = Counter(
            "oopswatch_pruned_total", "What retention has deleted.", ["what"], registry=registry
        )
        for what in _PRUNABLE:
            self._pruned.labels(what)
        sizes = Gauge(
            "oopswatch_state_bytes", "The size of the state folder.", ["part"], registry=registry
        )
        sizes.labels("database").set_function(store.database_bytes)
        self._spool_bytes = sizes.labels("spool")
        store.subscribe(self._count_crash)

    async def run(self, settings: RetentionSettings) -> None:
        """Prune until cancelled. It can then be run again with other settings."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._prune_database_regularly(settings))
            group.create_task(self._prune_streams_regularly(settings))

    async def prune_database(self, settings: RetentionSettings) -> None:
        """One pass over reports, crashes and alerts."""
        store, cutoff = self._store, self._cutoff(settings)
        reports = await pruning.surplus_reports(store, cutoff, settings.max_report_bytes)
        await self._delete("report", pruning.delete_reports, reports)
        crashes = await pruning.surplus_crashes(store, settings.max_crashes)
        await self._delete("crash", pruning.delete_crashes, crashes)
        alerts = await pruning.surplus_alerts(store, cutoff, MAX_DONE_ALERTS)
        await self._delete("alert", pruning.delete_alerts, alerts)
        while not self._piling_up.is_set() and await pruning.has_pages_to_free(store):
            await pruning.free_pages(store)

    async def prune_streams(self, settings: RetentionSettings) -> None:
        """One pass over spools and cursors."""
        where = (self._store, self._spool_root, self._while_closed)
        cutoff = self._cutoff(settings)
        spools = await prune_spools(*where, cutoff, settings.max_spool_bytes)
        self._pruned.labels("spool_segment").inc(spools.segments)
        self._spool_bytes.set(spools.bytes_left)
        self._pruned.labels("cursor").inc(await prune_cursors(*where, cutoff))

    async def _prune_database_regularly(self, settings: RetentionSettings) -> None:
        while True:  # A pass comes first, or a daemon that never lives for long would never prune.
            self._crashes_since_pass = 0
            self._piling_up.clear()
            await _attempt(self._database_problem, self.prune_database(settings))
            await self._clock.sleep(INTERVAL_S, until=self._piling_up)

    async def _prune_streams_regularly(self, settings: RetentionSettings) -> None:
        while True:
            await self._clock.sleep(INTERVAL_S)
            await _attempt(self._spools_problem, self.prune_streams(settings))

    async def _delete(
        self, what: str, delete: Callable[[Store, Sequence[int]], Awaitable[int]], rows: list[int]
    ) -> None:
        for start in range(0, len(rows), BATCH_ROWS):
            deleted = await delete(self._store, rows[start : start + BATCH_ROWS])
            self._pruned.labels(what).inc(deleted)

    def _count_crash(self, _result: CommitResult) -> None:
        self._crashes_since_pass += 1
        if self._crashes_since_pass >= CRASHES_BETWEEN_PASSES:
            self._piling_up.set()

    def _cutoff(self, settings: RetentionSettings) -> float:
        return self._clock.now() - timedelta(days=settings.max_age_days).total_seconds()


async def _attempt(problem: Problem, work: Awaitable[None]) -> None:
    try:
        await work
    except (StoreError, OSError) as error:
        problem.set(str(error))
    else:
        problem.clear()
