"""The store as the daemon sees it: nothing here blocks the event loop."""

import asyncio
import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from sqlite3 import Connection
from typing import Concatenate, NamedTuple, ParamSpec, Self, TypeVar

from prometheus_client import CollectorRegistry

from oopswatch.kernel import Crash
from oopswatch.store import bugs, cursors, damage, database, grouping, outbox
from oopswatch.store.codec import storable
from oopswatch.store.connections import Connections
from oopswatch.store.crashes import Origin, record
from oopswatch.store.errors import StoreError, StoreOutage
from oopswatch.store.folder import owning
from oopswatch.store.history import History
from oopswatch.store.metrics import StoreMetrics
from oopswatch.store.records import Alert, Cursor, Sighting
from oopswatch.store.upkeep import Upkeep

P = ParamSpec("P")
T = TypeVar("T")

Decide = Callable[[Sighting, History], Sequence[Alert]]
"""Which alerts a sighting raises. It runs inside the transaction, so it must be quick."""

Arrivals = Callable[[Connection], Iterable[tuple[Crash, Origin]]]
"""Gives crashes one by one inside their transaction, to which it may add. It can be run again."""

_CRASH_ID_BYTES = 12  # A billion crashes collide with odds of one in 10^11.


class _NotRekeyedYet(StoreOutage):
    """A crash that seems new may be a known bug under a new title."""


class _Committed(NamedTuple):
    sightings: list[Sighting]
    targets: set[str]
    """Who has new alerts."""


class Store:
    """One state folder, owned until `close`. Every failure is a StoreError."""

    def __init__(
        self,
        folder: Path,
        registry: CollectorRegistry,
        decide: Decide,
        metric_labels: Sequence[str],
    ) -> None:
        """Blocks; use `open`."""
        self.folder = folder
        self.decide = decide
        self._subscribers: list[Callable[[Sighting], None]] = []
        self._outbox_events: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        path = folder / database.FILE_NAME
        with ExitStack() as stack, database.explained(path):
            stack.enter_context(owning(folder))
            self._connections = Connections(path)
            stack.callback(self._connections.close)
            self.uuid = self._connections.uuid
            self._metrics = StoreMetrics(
                registry, lambda: self.read_blocking(bugs.count_by_state), metric_labels
            )
            self._metrics.damaged.set_function(lambda: len(damage.set_aside_in(folder)))
            self._upkeep = Upkeep(self._connections, self._metrics)
            self._resources = stack.pop_all()

    @classmethod
    async def open(
        cls,
        folder: Path,
        registry: CollectorRegistry,
        decide: Decide = lambda sighting, history: (),
        metric_labels: Sequence[str] = (),
    ) -> Self:
        """Take the folder, and create, upgrade or replace its database."""
        store = await asyncio.to_thread(cls, folder, registry, decide, metric_labels)
        store._upkeep.start()
        return store

    async def close(self) -> None:
        """Finish the writes that are under way, and give up the folder."""
        self._upkeep.stop()
        await asyncio.to_thread(self._resources.close)

    def problems(self) -> list[str]:
        """What is wrong, for the health check."""
        problems = [problem] if (problem := self._connections.problem) else []
        if self._upkeep.is_full:
            problems.append(
                f"{grouping.MAX_BUGS:,} bugs are unresolved, so no new one is told: resolve some"
            )
        return problems

    def notices(self) -> list[str]:
        """What an operator should know, although the store works."""
        kept = [
            f"a damaged database was set aside in {each}"
            for each in damage.set_aside_in(self.folder)
        ]
        waiting = "new bugs wait until the known ones have this release's titles"
        return kept if self._upkeep.is_rekeyed else [*kept, waiting]

    def crash_id(self, stream: str, generation: int, offset: int) -> str:
        """The id of the crash at this place: the same however often it is read."""
        place = json.dumps([self.uuid, stream, generation, offset])
        return hashlib.blake2b(place.encode(), digest_size=_CRASH_ID_BYTES).hexdigest()

    async def cursor(self, stream: str) -> Cursor | None:
        """The stream's last committed cursor."""
        return await self.read(cursors.load, storable(stream))

    async def cursors(self) -> dict[str, Cursor]:
        """Every stream's last committed cursor."""
        return await self.read(cursors.load_all)

    async def commit(
        self,
        stream: str,
        cursor: Cursor | None,
        crashes: Sequence[Crash] = (),
        machine: str | None = None,
    ) -> list[Sighting]:
        """Store crashes, their bugs, their alerts and the cursor: all of them, or none.

        After a failure, commit the same crashes again before any later cursor. Streams that name
        one `machine` have a crash that they share counted once.
        """
        generation = cursor.generation if cursor else None
        origin = Origin(storable(stream), generation, machine and storable(machine))
        arrivals = [(crash, origin) for crash in crashes]

        def arrive(db: Connection) -> Iterable[tuple[Crash, Origin]]:
            if cursor:
                cursors.save(db, origin.stream, cursor, time.time())
            return arrivals

        return await self.commit_each(arrive)

    async def commit_each(self, arrivals: Arrivals) -> list[Sighting]:
        """`commit`, for crashes of any streams. It saves no cursor."""
        # A transaction cannot be called back, so what follows from it must not be cancelled.
        return await asyncio.shield(self._commit(arrivals))

    def subscribe(self, callback: Callable[[Sighting], None]) -> None:
        """Have `callback` called on the event loop for each crash that is stored or revised."""
        self._subscribers.append(callback)

    def outbox_event(self, target: str) -> asyncio.Event:
        """Set whenever a commit raises an alert for `target`. Its one listener clears it."""
        return self._outbox_events[target]

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run one of this package's queries."""
        reading = self._connections.read(lambda db: query(db, *args, **kwargs))
        return await asyncio.wrap_future(reading)

    def read_blocking(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`read`, for a thread other than the event loop's."""
        return self._connections.read(lambda db: query(db, *args, **kwargs)).result()

    async def write(
        self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Make one of this package's changes, and wait until it is on the disk."""
        try:
            writing = self._connections.write(lambda db: change(db, *args, **kwargs))
            return await asyncio.wrap_future(writing)
        except StoreError as error:
            self._metrics.failed_writes.inc(not isinstance(error, _NotRekeyedYet))
            raise

    async def write_eventually(
        self,
        change: Callable[Concatenate[Connection, P], object],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        """`write`, but during an outage return at once and make the change when it is over."""
        try:
            await self.write(change, *args, **kwargs)
        except StoreOutage:
            self._upkeep.keep_trying(lambda db: change(db, *args, **kwargs))

    async def _commit(self, arrivals: Arrivals) -> list[Sighting]:
        try:
            committed = await self.write(_store_all, arrivals, self.decide, self._upkeep)
        except _NotRekeyedYet:
            await self._upkeep.wait_for_rekeying()
            committed = await self.write(_store_all, arrivals, self.decide, self._upkeep)
        sightings, targets = committed
        for target in targets:
            self._outbox_events[target].set()
        loop = asyncio.get_running_loop()
        for sighting in sightings:
            if sighting.counted:
                self._count(sighting)
            for callback in self._subscribers if sighting.changed else ():
                loop.call_soon(callback, sighting)  # One that raises must not fail the commit.
        return sightings

    def _count(self, sighting: Sighting) -> None:
        self._metrics.count(sighting.crash)
        if grouping.is_overflow(sighting.bug):
            self._metrics.ungrouped.inc()
            self._upkeep.note_full()


def _store_all(db: Connection, arrivals: Arrivals, decide: Decide, upkeep: Upkeep) -> _Committed:
    now = time.time()
    committed = _Committed([], set())
    for crash, origin in arrivals(db):
        sighting = record(db, crash, origin, now)
        seems_new = sighting.before is None or grouping.is_overflow(sighting.bug)
        if seems_new and not upkeep.is_rekeyed:
            raise _NotRekeyedYet("the known bugs are still being re-keyed")
        committed.sightings.append(sighting)
        if sighting.changed:
            history = History(db, sighting, now)
            for alert in decide(sighting, history):
                outbox.add(db, alert, sighting.bug.id, now)
                committed.targets.add(alert.target)
            history.extend()
    return committed
