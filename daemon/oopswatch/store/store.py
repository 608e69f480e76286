"""The store as the daemon sees it: nothing here blocks the event loop."""

import asyncio
import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from sqlite3 import Connection
from typing import Concatenate, NamedTuple, ParamSpec, Self, TypeVar

from prometheus_client import CollectorRegistry

from oopswatch.kernel import Crash
from oopswatch.store import bugs, cursors, database, outbox
from oopswatch.store.codec import storable
from oopswatch.store.crashes import Origin, record
from oopswatch.store.errors import StoreError
from oopswatch.store.folder import owning
from oopswatch.store.history import History
from oopswatch.store.metrics import StoreMetrics
from oopswatch.store.readers import Readers
from oopswatch.store.records import Alert, Cursor, Sighting
from oopswatch.store.writer import Writer

P = ParamSpec("P")
T = TypeVar("T")

Decide = Callable[[Sighting, History], Sequence[Alert]]
"""Which alerts a sighting raises. It runs inside the transaction, so it must be quick."""

_CRASH_ID_BYTES = 12  # A billion crashes collide with odds of one in 10^11.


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
            database.migrate(path)
            self._writer = Writer(path)
            stack.callback(self._writer.close)
            self._readers = Readers(path)
            stack.callback(self._readers.close)
            self._uuid = self.read_blocking(_uuid)
            self._metrics = StoreMetrics(
                registry, lambda: self.read_blocking(bugs.count_by_state), metric_labels
            )
            self._resources = stack.pop_all()

    @classmethod
    async def open(
        cls,
        folder: Path,
        registry: CollectorRegistry,
        decide: Decide = lambda sighting, history: (),
        metric_labels: Sequence[str] = (),
    ) -> Self:
        """Take the folder, and create or upgrade its database."""
        return await asyncio.to_thread(cls, folder, registry, decide, metric_labels)

    async def close(self) -> None:
        """Finish the writes that are under way, and give up the folder."""
        await asyncio.to_thread(self._resources.close)

    def problems(self) -> list[str]:
        """What is wrong, for the health check."""
        problem = self._writer.problem
        return [problem] if problem else []

    def notices(self) -> list[str]:
        """What an operator should know, although the store works."""
        return []

    def crash_id(self, stream: str, generation: int, offset: int) -> str:
        """The id of the crash at this place: the same however often it is read."""
        place = json.dumps([self._uuid, stream, generation, offset])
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
        writing = asyncio.ensure_future(self._commit(origin, cursor, tuple(crashes)))
        # A transaction cannot be called back, so what follows from it must not be cancelled.
        return await asyncio.shield(writing)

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
        reading = self._readers.submit(lambda db: query(db, *args, **kwargs))
        return await asyncio.wrap_future(reading)

    def read_blocking(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`read`, for a thread other than the event loop's."""
        return self._readers.submit(lambda db: query(db, *args, **kwargs)).result()

    async def write(
        self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Make one of this package's changes, and wait until it is on the disk."""
        writing = self._writer.submit(lambda db: change(db, *args, **kwargs))
        try:
            return await asyncio.wrap_future(writing)
        except StoreError:
            self._metrics.failed_writes.inc()
            raise

    async def _commit(
        self, origin: Origin, cursor: Cursor | None, crashes: Sequence[Crash]
    ) -> list[Sighting]:
        sightings, targets = await self.write(_store_all, origin, cursor, crashes, self.decide)
        for target in targets:
            self._outbox_events[target].set()
        loop = asyncio.get_running_loop()
        for sighting in sightings:
            if sighting.counted:
                self._metrics.count(sighting.crash)
            for callback in self._subscribers if sighting.changed else ():
                loop.call_soon(callback, sighting)  # One that raises must not fail the commit.
        return sightings


def _uuid(db: Connection) -> str:
    return str(db.execute("SELECT uuid FROM store").fetchone()[0])


def _store_all(
    db: Connection, origin: Origin, cursor: Cursor | None, crashes: Sequence[Crash], decide: Decide
) -> _Committed:
    now = time.time()
    committed = _Committed([], set())
    for crash in crashes:
        sighting = record(db, crash, origin, now)
        committed.sightings.append(sighting)
        if sighting.changed:
            history = History(db, sighting, now)
            for alert in decide(sighting, history):
                outbox.add(db, alert, sighting.bug.id, now)
                committed.targets.add(alert.target)
            history.extend()
    if cursor:
        cursors.save(db, origin.stream, cursor, now)
    return committed
