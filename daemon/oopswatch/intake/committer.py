"""Takes one stream's crashes and cursor to the store, however long the store needs."""

import asyncio
import math
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

import structlog

from oopswatch.intake.status import Health
from oopswatch.kernel import Crash
from oopswatch.sources.settings import SourceSettings
from oopswatch.sources.supervisor import Backoff
from oopswatch.store import Cursor, Store, StoreError, StoreOutage

CURSOR_SAVE_S = 20.0
"""How often a cursor is saved when there is no crash to save it with. Reading again is harmless,
so this only bounds the work after kill -9."""

CURSOR_BEAT_S = 0.25
"""Those saves fall on a beat, to share a transaction, and on one chosen at random, so that a crash
never waits behind those of all consoles."""

MAX_WAITING = 500
MAX_TOTAL_WAITING = 2000
"""Crashes held for a slow store, about 30 kB each. Beyond this, parsing waits; reading does not."""

MAX_AHEAD = 8
"""How many crashes a flood may be ahead of a store that works. Others wait behind each commit."""

MAX_REFUSALS = 3
"""A store that works, yet turns a commit down this often, has a quarrel with one of its crashes."""

ENRICH_S = 4.5
"""Symbols may delay an alert by 5 s at most."""

Enrich = Callable[[Crash, SourceSettings], Awaitable[Crash]]
"""Adds to a crash what its text does not say, such as source lines."""

log = structlog.get_logger()


@dataclass(slots=True)
class Outlet:
    """Where the crashes of all streams go."""

    store: Store
    enrich: Enrich | None = None
    waiting: int = 0
    """How many they hold between them."""


class _Waiting(NamedTuple):
    crash: Crash
    read_at: float
    """When its last line was read."""
    told_at: float


class Committer:
    """Has at most one commit under way. What turns up meanwhile goes into the next."""

    def __init__(
        self, outlet: Outlet, stream: str, health: Health, cursor: Callable[[], Cursor | None]
    ) -> None:
        self._outlet, self._store, self._stream, self._health = outlet, outlet.store, stream, health
        self._cursor = cursor
        self._waiting: dict[str | None, _Waiting] = {}
        self._held = 0
        """Those waiting, and those in the commit under way."""
        self._due = self._is_in_outage = False
        self._timer: asyncio.TimerHandle | None = None
        self._task: asyncio.Task[None] | None = None
        self._progress = asyncio.Event()
        self.before_commit: Callable[[], Awaitable[None]] | None = None
        """Makes sure that the bytes which a cursor refers to can be read again."""

    @property
    def is_full(self) -> bool:
        """Whether to stop parsing for now."""
        return self._held >= (1 if self._outlet.waiting >= MAX_TOTAL_WAITING else MAX_WAITING)

    @property
    def is_ahead(self) -> bool:
        """Whether to stop parsing what can just as well wait on the disk."""
        return self.is_full or (self._held >= MAX_AHEAD and not self._is_in_outage)

    async def wait_for_room(self) -> None:
        """Return once such parsing may go on."""
        while self.is_ahead:
            self._progress.clear()
            await self._progress.wait()

    def add(self, crash: Crash, read_at: float) -> None:
        """Commit a crash as soon as possible. It replaces an earlier revision that still waits."""
        if earlier := self._waiting.get(crash.id):
            self._waiting[crash.id] = earlier._replace(crash=crash)
        else:
            self._hold(1)
            self._waiting[crash.id] = _Waiting(crash, read_at, asyncio.get_running_loop().time())
        self.save_now()

    def save_later(self) -> None:
        """Note that the cursor has moved."""
        if self._timer is None:
            loop = asyncio.get_running_loop()
            due = loop.time() + random.uniform(CURSOR_SAVE_S / 2, CURSOR_SAVE_S)
            beat = math.floor(due / CURSOR_BEAT_S) * CURSOR_BEAT_S
            self._timer = loop.call_at(beat, self.save_now)

    def save_now(self) -> None:
        """Start a commit, or have one follow the commit under way."""
        if self._timer:
            self._timer.cancel()
        self._timer, self._due = None, True
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._commit_while_due())

    async def flush(self) -> None:
        """Return once everything so far is stored."""
        if self._timer:
            self.save_now()
        if self._task:
            await asyncio.shield(self._task)

    def abandon(self) -> None:
        """Stop. Whatever is not stored is found again by reading from the saved cursor."""
        for pending in (self._timer, self._task):
            if pending:
                pending.cancel()
        self._hold(-self._held)

    def _hold(self, count: int) -> None:
        self._held += count
        self._outlet.waiting += count

    async def _commit_while_due(self) -> None:
        while self._due:
            # Taken together: the cursor must not pass a crash that is not in the batch.
            batch, cursor = list(self._waiting.values()), self._cursor()
            self._waiting, self._due = {}, False
            if self.before_commit:
                await self.before_commit()
            if batch and self._outlet.enrich:
                batch = await self._enriched(batch, self._outlet.enrich)
            if not await self._commit(cursor, batch):
                await self._commit_singly(cursor, batch)
            self._hold(-len(batch))
            self._progress.set()

    async def _enriched(self, batch: list[_Waiting], enrich: Enrich) -> list[_Waiting]:
        """A crash that cannot be enriched in time is stored as it is."""

        async def attempt(waiting: _Waiting) -> _Waiting:
            try:
                async with asyncio.timeout_at(waiting.told_at + ENRICH_S):
                    crash = await enrich(waiting.crash, self._health.settings)
            except TimeoutError:
                return waiting
            except Exception:
                log.exception("cannot enrich a crash", source=self._health.name)
                return waiting
            return waiting._replace(crash=crash)

        return await asyncio.gather(*map(attempt, batch))

    async def _commit(self, cursor: Cursor | None, batch: list[_Waiting]) -> bool:
        """Wait out any outage. False if the store works and will not take this."""
        crashes, backoff, refusals = [each.crash for each in batch], Backoff(), 0
        machine = self._health.machine
        while refusals < MAX_REFUSALS:
            try:
                results = await self._store.commit(self._stream, cursor, crashes, machine)
            except StoreError as error:
                self._is_in_outage = isinstance(error, StoreOutage)
                self._progress.set()
                refusals = 0 if self._is_in_outage else refusals + 1
                await asyncio.sleep(backoff.next_s())
                continue
            now, self._is_in_outage = asyncio.get_running_loop().time(), False
            for result, waiting in zip(results, batch, strict=True):
                if result.counted:
                    self._health.metrics.detection_latency.observe(now - waiting.read_at)
            return True
        return False

    async def _commit_singly(self, cursor: Cursor | None, batch: list[_Waiting]) -> None:
        for each in batch:
            if not await self._commit(None, [each]):
                self._health.lost_records("store_refused")
        await self._commit(cursor, [])
