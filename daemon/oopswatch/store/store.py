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
from oopswatch.store.alerting import outbox
from oopswatch.store.alerting.history import History
from oopswatch.store.consoles import cursors
from oopswatch.store.db import damage, database
from oopswatch.store.db.codec import storable
from oopswatch.store.db.connections import Connections
from oopswatch.store.errors import StoreError, StoreOutage
from oopswatch.store.folder import owning
from oopswatch.store.ingest import grouping
from oopswatch.store.ingest.crashes import Origin, record
from oopswatch.store.maintenance import Maintenance
from oopswatch.store.metrics import StoreMetrics
from oopswatch.store.queries import bugs
from oopswatch.store.records import Alert, CommitResult, Cursor

P = ParamSpec("P")
T = TypeVar("T")

AlertPolicy = Callable[[CommitResult, History], Sequence[Alert]]
"""Which alerts a result raises. It runs inside the transaction, so it must be quick."""

Arrivals = Callable[[Connection], Iterable[tuple[Crash, Origin]]]
"""Gives crashes one by one inside their transaction, to which it may add. It can be run again."""

_CRASH_ID_BYTES = 12  # A billion crashes collide with odds of one in 10^11.


class _NotRekeyedYet(StoreOutage):
    """A crash that seems new may be a known bug under a new title."""


class _Committed(NamedTuple):
    results: list[CommitResult]
    targets: set[str]
    """Who has new alerts."""


class Store:
    """One state folder, owned until `close`. Every failure is a StoreError."""

    def __init__(
        self,
        folder: Path,
        registry: CollectorRegistry,
        decide: AlertPolicy,
        metric_labels: Sequence[str],
    ) -> None:
        """Blocks; use `open`."""
        self.folder = folder
        self.decide = decide
        self._subscribers: list[Callable[[CommitResult], None]] = []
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
            self._maintenance = Maintenance(self._connections, self._metrics)
            self._resources = stack.pop_all()

    @classmethod
    async def open(
        cls,
        folder: Path,
        registry: CollectorRegistry,
        decide: AlertPolicy = lambda result, history: (),
        metric_labels: Sequence[str] = (),
    ) -> Self:
        """Take the folder, and create, upgrade or replace its database."""
        store = await asyncio.to_thread(cls, folder, registry, decide, metric_labels)
        store._maintenance.start()
        return store

    async def close(self) -> None:
        """Finish the writes that are under way, and give up the folder."""
        self._maintenance.stop()
        await asyncio.to_thread(self._resources.close)

    def problems(self) -> list[str]:
        """What is wrong, for the health check."""
        problems = [problem] if (problem := self._connections.problem) else []
        if self._maintenance.is_full:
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
        return kept if self._maintenance.is_rekeyed else [*kept, waiting]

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
    ) -> list[CommitResult]:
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

    async def commit_each(self, arrivals: Arrivals) -> list[CommitResult]:
        """`commit`, for crashes of any streams. It saves no cursor."""
        # A transaction cannot be called back, so what follows from it must not be cancelled.
        return await asyncio.shield(self._commit(arrivals))

    def subscribe(self, callback: Callable[[CommitResult], None]) -> None:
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
            self._maintenance.keep_trying(lambda db: change(db, *args, **kwargs))

    async def _commit(self, arrivals: Arrivals) -> list[CommitResult]:
        try:
            committed = await self.write(_store_all, arrivals, self.decide, self._maintenance)
        except _NotRekeyedYet:
            await self._maintenance.wait_for_rekeying()
            committed = await self.write(_store_all, arrivals, self.decide, self._maintenance)
        results, targets = committed
        for target in targets:
            self._outbox_events[target].set()
        loop = asyncio.get_running_loop()
        for result in results:
            if result.counted:
                self._count(result)
            for callback in self._subscribers if result.changed else ():
                loop.call_soon(callback, result)  # One that raises must not fail the commit.
        return results

    def _count(self, result: CommitResult) -> None:
        self._metrics.count(result.crash)
        if grouping.is_overflow(result.bug):
            self._metrics.ungrouped.inc()
            self._maintenance.note_full()


def _store_all(
    db: Connection, arrivals: Arrivals, decide: AlertPolicy, maintenance: Maintenance
) -> _Committed:
    now = time.time()
    committed = _Committed([], set())
    for crash, origin in arrivals(db):
        result = record(db, crash, origin, now)
        seems_new = result.before is None or grouping.is_overflow(result.bug)
        if seems_new and not maintenance.is_rekeyed:
            raise _NotRekeyedYet("the known bugs are still being re-keyed")
        committed.results.append(result)
        if result.changed:
            history = History(db, result, now)
            for alert in decide(result, history):
                outbox.add(db, alert, result.bug.id, now)
                committed.targets.add(alert.target)
            history.extend()
    return committed
