"""What the store does in the background, so that no console waits for it."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from sqlite3 import Connection
from typing import TypeVar

import structlog

from oopswatch.store.db import damage
from oopswatch.store.db.connections import Connections
from oopswatch.store.errors import StoreError, StoreOutage
from oopswatch.store.ingest import grouping, rekeying
from oopswatch.store.metrics import StoreMetrics

T = TypeVar("T")
Job = Callable[[Connection], T]

RETRY_S = 1.0
REKEY_BATCH = 20
"""Bugs parsed in one go: a fraction of a second, which is what stopping may have to wait."""

log = structlog.get_logger()


class Maintenance:
    """Re-keys bugs after an upgrade, looks for damage, and watches the limit on bugs."""

    def __init__(self, connections: Connections, metrics: StoreMetrics) -> None:
        self._read, self._write, self._metrics = connections.read, connections.write, metrics
        self._tasks: set[asyncio.Task[object]] = set()
        self._rekeying_ended = asyncio.Event()
        self.is_rekeyed = False
        self.is_full = False
        """Whether there is no room for another bug."""

    def start(self) -> None:
        """Begin, on the running event loop."""
        self._in_background(self._settle_in())

    def stop(self) -> None:
        """Leave the rest for the next start."""
        for task in self._tasks:
            task.cancel()
        self._rekeying_ended.set()

    async def wait_for_rekeying(self) -> None:
        """Return once it is done, or stopped."""
        await self._rekeying_ended.wait()

    def keep_trying(self, change: Job[object]) -> None:
        """Make a change once the store can be written."""
        self._in_background(_insist(self._write, change))

    def note_full(self) -> None:
        """A crash has found no room for its bug."""
        if not self.is_full:
            self.is_full = True
            self._in_background(self._watch_room())

    def _in_background(self, work: Coroutine[object, object, object]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _settle_in(self) -> None:
        try:
            await self._rekey()
        except Exception:  # A repeated alert is better than none.
            log.exception("cannot re-key the known bugs")
        self.is_rekeyed = True
        self._rekeying_ended.set()
        with suppress(StoreError):  # Damage that it finds is dealt with like any other.
            await asyncio.wrap_future(self._read(damage.check))
        await self._watch_room()

    async def _rekey(self) -> None:
        stale = await _insist(self._read, rekeying.stale_bugs)
        for start in range(0, len(stale), REKEY_BATCH):
            batch = stale[start : start + REKEY_BATCH]
            found = await _insist(self._read, partial(rekeying.reread, seqs=batch))
            changed = await _insist(self._write, partial(rekeying.apply, rereadings=found))
            self._metrics.rekeyed.inc(changed)

    async def _watch_room(self) -> None:
        while await _insist(self._read, grouping.is_full):  # Another process may resolve bugs.
            self.is_full = True
            await asyncio.sleep(RETRY_S)
        self.is_full = False


async def _insist(submit: Callable[[Job[T]], Future[T]], job: Job[T]) -> T:
    while True:
        with suppress(StoreOutage):
            return await asyncio.wrap_future(submit(job))
        await asyncio.sleep(RETRY_S)
