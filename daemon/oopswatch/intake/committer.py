"""Takes one console's crashes and cursors to the store, however long the store needs."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import structlog

from oopswatch.intake.parsing import Found
from oopswatch.intake.status import StatusTracker
from oopswatch.kernel import Boot, Crash
from oopswatch.runtime.clock import Clock
from oopswatch.runtime.tasks import Tasks
from oopswatch.sources.settings import SourceSettings
from oopswatch.store import Batch, Cursor, SourceState, Store, StoreError

MAX_AHEAD = 8
"""How many crashes a console may hold for a store that works. A batch of this size or more is a
flood's. Such batches are committed one at a time, so that other crashes wait behind only one."""

STALLED_S = 5.0
"""A store that finishes no console's commit for this long is stalled, and not just busy."""

MAX_HELD = 500
MAX_TOTAL_HELD = 2000
"""How many crashes, of about 30 kB each, one console and all may hold for a stalled store. They
are safer in memory than in a spool that fills up. Beyond this, parsing waits; reading does not."""

MAX_REFUSALS = 3
"""Commit attempts before a crash is dropped as unstorable. Outages do not count."""

ENRICH_S = 4.5
"""Symbols may delay an alert by 5 s at most."""

Enrich = Callable[[Crash, SourceSettings], Awaitable[Crash]]
"""Adds to a crash what its text does not say, such as source lines."""

log = structlog.get_logger()


@dataclass(slots=True)
class CrashSink:
    """Where the crashes of all consoles go."""

    store: Store
    enrich: Enrich | None = None
    held: int = 0
    """How many crashes the consoles hold between them."""
    committed_at: float = 0.0
    """The monotonic time at which the latest commit ended."""
    large_batch: asyncio.Lock = field(default_factory=asyncio.Lock)


class Parsed(NamedTuple):
    """What one transaction stores. The cursor never passes a crash that is left out."""

    cursor: Cursor | None
    crashes: Sequence[Found] = ()
    spooled: Awaitable[object] | None = None
    """Done once the bytes that the cursor refers to can be read again."""
    boots: Sequence[Boot] = ()
    read_by: str | None = None
    source_state: SourceState | None = None


class Committer:
    """Has at most one commit under way. What is added meanwhile goes into the next."""

    def __init__(self, sink: CrashSink, status: StatusTracker, tasks: Tasks, clock: Clock) -> None:
        self._sink, self._status, self._tasks, self._clock = sink, status, tasks, clock
        self._waiting: dict[str, Parsed] = {}
        """By the cursor's key."""
        self._held = 0
        """The crashes and boots that wait, and those in the commit under way."""
        self._task: asyncio.Task[None] | None = None
        self._began = 0.0
        self._committed = asyncio.Event()

    @property
    def is_busy(self) -> bool:
        """Whether any crash or boot has yet to be stored."""
        return self._held > 0

    @property
    def is_stalled(self) -> bool:
        """Whether crashes wait for a store that is failing, or that has stopped answering."""
        idle_s = self._clock.monotonic() - max(self._began, self._sink.committed_at)
        return self._held > 0 and (idle_s >= STALLED_S or self._sink.store.is_out)

    @property
    def is_full(self) -> bool:
        """Whether parsing must wait for the store."""
        if self._held < MAX_AHEAD:
            return self._held > 0 and self._sink.held >= MAX_TOTAL_HELD
        return not self.is_stalled or self._held >= MAX_HELD or self._sink.held >= MAX_TOTAL_HELD

    async def wait_for_room(self) -> None:
        """Return once parsing may go on."""
        while self.is_full:
            self._committed.clear()
            await self._clock.sleep(STALLED_S, until=self._committed)

    def add(self, key: str, batch: Parsed) -> None:
        """Commit a batch soon. A crash's revision replaces an earlier one that still waits."""
        earlier = self._waiting.get(key, Parsed(None))
        crashes = {found.crash.id: found for found in earlier.crashes}
        for found in batch.crashes:
            crashes[found.crash.id] = crashes.get(found.crash.id, found)._replace(crash=found.crash)
        boots = list(
            {(each.host, each.key): each for each in (*earlier.boots, *batch.boots)}.values()
        )
        self._hold(len(crashes) + len(boots) - len(earlier.crashes) - len(earlier.boots))
        self._waiting[key] = batch._replace(crashes=list(crashes.values()), boots=boots)
        if self._task is None or self._task.done():
            self._began = self._clock.monotonic()
            self._task = self._tasks.start(self._commit_all())

    async def flush(self) -> None:
        """Return once everything so far is stored, or the console's tasks are cancelled."""
        if self._task:
            await asyncio.wait([self._task])

    def close(self) -> None:
        """Forget what is not stored. It is found again by reading from the saved cursor."""
        self._hold(-self._held)

    def _hold(self, count: int) -> None:
        self._held += count
        self._sink.held += count

    async def _commit_all(self) -> None:
        while self._waiting:
            key = next(iter(self._waiting))
            batch = self._waiting.pop(key)
            crashes = batch.crashes
            self._began = self._clock.monotonic()
            if batch.spooled:
                await batch.spooled
            if crashes and (enrich := self._sink.enrich):
                crashes = await asyncio.gather(*(self._enriched(each, enrich) for each in crashes))
                batch = batch._replace(crashes=crashes)
            async with self._sink.large_batch if len(crashes) >= MAX_AHEAD else nullcontext():
                if not await self._commit(key, batch):
                    await self._commit_singly(key, batch)
            self._sink.committed_at = self._clock.monotonic()
            self._hold(-len(crashes) - len(batch.boots))
            self._committed.set()

    async def _enriched(self, found: Found, enrich: Enrich) -> Found:
        """The crash with what `enrich` adds, or as it is if that fails or takes too long."""
        try:
            async with self._clock.timeout(found.emitted_at + ENRICH_S - self._clock.monotonic()):
                return found._replace(crash=await enrich(found.crash, self._status.settings))
        except TimeoutError:
            return found
        except Exception:
            log.exception("cannot enrich a crash", source=self._status.name)
            return found

    async def _commit(self, key: str, batch: Parsed) -> bool:
        """Commit, and wait out any outage. False if the store works and will not take this."""
        store, machine = self._sink.store, self._status.machine
        events: list[Boot | Crash] = [*batch.boots, *(found.crash for found in batch.crashes)]
        whole = Batch(
            key,
            events,
            batch.cursor,
            machine,
            read_by=batch.read_by,
            source_state=batch.source_state,
        )
        for _ in range(MAX_REFUSALS):
            try:
                results = await store.retrying(partial(store.commit, whole))
            except StoreError:
                continue
            for result, found in zip(results, batch.crashes, strict=True):
                if result.counted:
                    latency_s = self._clock.monotonic() - found.read_at
                    self._status.metrics.detection_latency.observe(latency_s)
            return True
        return False

    async def _commit_singly(self, key: str, batch: Parsed) -> None:
        """Commit a refused batch's boots, then each crash, then its cursor."""
        empty = Parsed(None, read_by=batch.read_by)
        await self._commit(key, empty._replace(boots=batch.boots))
        for found in batch.crashes:
            if not await self._commit(key, empty._replace(crashes=[found])):
                self._status.lost("store_refused")
        await self._commit(key, empty._replace(cursor=batch.cursor))
