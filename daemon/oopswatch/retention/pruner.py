"""Applies the retention settings, every minute and whenever crashes pile up."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from oopswatch.retention.settings import RetentionSettings
from oopswatch.retention.streams import WhileClosed, prune_cursors, prune_spools
from oopswatch.store import CommitResult, Store, StoreError, pruning
from oopswatch.store.db import database

INTERVAL_S = 60.0
"""Also the wait before spools are first pruned, in which sources find their consoles again."""

CRASHES_BETWEEN_PASSES = 2000
"""So the limits are overshot by about 10 MB, however fast crashes come."""

BATCH_ROWS = 5000
"""More than all consoles together can store while one batch waits its turn, so pruning keeps up."""

MAX_DONE_ALERTS = 10_000
"""For each webhook. Without its content, one takes about 200 bytes."""

_DAY_S = 86_400
_PRUNABLE = ("report", "crash", "alert", "spool_segment", "cursor")

log = structlog.get_logger()


class Pruner:
    """Prunes one state folder."""

    def __init__(
        self,
        store: Store,
        spool_root: Path,
        registry: CollectorRegistry,
        while_closed: WhileClosed,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store, self._spool_root = store, spool_root
        self._while_closed, self._clock = while_closed, clock
        self._crashes_since_pass = 0
        self._piling_up = asyncio.Event()
        self._failures: dict[str, str] = {}
        self._pruned = Counter(
            "oopswatch_pruned_total", "What retention has deleted.", ["what"], registry=registry
        )
        for what in _PRUNABLE:
            self._pruned.labels(what)
        sizes = Gauge(
            "oopswatch_state_bytes", "The size of the state folder.", ["part"], registry=registry
        )
        sizes.labels("database").set_function(self._database_bytes)
        self._spool_bytes = sizes.labels("spool")
        store.subscribe(self._note)

    async def run(self, settings: RetentionSettings) -> None:
        """Prune until cancelled. It can then be run again with other settings."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_database(settings))
            group.create_task(self._keep_streams(settings))

    def problems(self) -> list[str]:
        """What is wrong, for the health check."""
        return [f"cannot prune {part}: {reason}" for part, reason in self._failures.items()]

    async def prune_database(self, settings: RetentionSettings) -> None:
        """One pass over reports, crashes and alerts."""
        store, cutoff = self._store, self._cutoff(settings)
        reports = await store.read(pruning.surplus_reports, cutoff, settings.max_report_bytes)
        await self._delete("report", pruning.delete_reports, reports)
        crashes = await store.read(pruning.surplus_crashes, settings.max_crashes)
        await self._delete("crash", pruning.delete_crashes, crashes)
        alerts = await store.read(pruning.surplus_alerts, cutoff, MAX_DONE_ALERTS)
        await self._delete("alert", pruning.delete_alerts, alerts)
        while not self._piling_up.is_set() and await store.read(pruning.has_pages_to_free):
            await store.write(pruning.free_pages)

    async def prune_streams(self, settings: RetentionSettings) -> None:
        """One pass over spools and cursors."""
        where = (self._store, self._spool_root, self._while_closed)
        cutoff = self._cutoff(settings)
        spools = await prune_spools(*where, cutoff, settings.max_spool_bytes)
        self._pruned.labels("spool_segment").inc(spools.segments)
        self._spool_bytes.set(spools.bytes_left)
        self._pruned.labels("cursor").inc(await prune_cursors(*where, cutoff))

    async def _keep_database(self, settings: RetentionSettings) -> None:
        while True:  # A pass comes first, or a daemon that never lives for long would never prune.
            self._crashes_since_pass = 0
            self._piling_up.clear()
            await self._attempt("the database", self.prune_database(settings))
            with suppress(TimeoutError):
                async with asyncio.timeout(INTERVAL_S):
                    await self._piling_up.wait()

    async def _keep_streams(self, settings: RetentionSettings) -> None:
        while True:
            await asyncio.sleep(INTERVAL_S)
            await self._attempt("spools", self.prune_streams(settings))

    async def _attempt(self, part: str, work: Awaitable[None]) -> None:
        try:
            await work
        except (StoreError, OSError) as error:
            if self._failures.get(part) != str(error):
                log.error("cannot prune", part=part, reason=str(error))
            self._failures[part] = str(error)
        else:
            self._failures.pop(part, None)

    async def _delete(
        self, what: str, delete: Callable[[Connection, Sequence[int]], int], rows: list[int]
    ) -> None:
        for start in range(0, len(rows), BATCH_ROWS):
            deleted = await self._store.write(delete, rows[start : start + BATCH_ROWS])
            self._pruned.labels(what).inc(deleted)

    def _note(self, _sighting: CommitResult) -> None:
        self._crashes_since_pass += 1
        if self._crashes_since_pass >= CRASHES_BETWEEN_PASSES:
            self._piling_up.set()

    def _cutoff(self, settings: RetentionSettings) -> float:
        return self._clock() - settings.max_age_days * _DAY_S

    def _database_bytes(self) -> int:
        total = 0
        for path in self._store.folder.glob(f"{database.FILE_NAME}*"):
            with suppress(OSError):
                total += path.stat().st_size
        return total
