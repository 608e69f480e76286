"""The store as the daemon uses it: nothing here blocks the event loop."""

import asyncio
import hashlib
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path
from sqlite3 import Connection
from typing import Concatenate, NamedTuple, ParamSpec, Self, TypeVar

import structlog
from prometheus_client import CollectorRegistry

from oopswatch.runtime.backoff import backoff_s
from oopswatch.runtime.clock import Clock
from oopswatch.runtime.health import Health, Problem
from oopswatch.store import commit, cursors
from oopswatch.store.alerting import outbox
from oopswatch.store.alerting.history import History
from oopswatch.store.alerting.outbox import Alert
from oopswatch.store.db import damage, database
from oopswatch.store.db.codec import storable
from oopswatch.store.db.connections import Connections
from oopswatch.store.errors import InvalidChange, StoreError, StoreOutage, UnknownId
from oopswatch.store.folder import owning
from oopswatch.store.metrics import StoreMetrics
from oopswatch.store.queries import bugs
from oopswatch.store.recording import grouping, rekeying
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.records import Batch, CommitResult, Cursor

P = ParamSpec("P")
T = TypeVar("T")

AlertPolicy = Callable[[CommitResult, History], Sequence[Alert]]
"""Says which alerts a stored crash raises. It runs inside the transaction, so it must be quick."""

CHECK_EVERY_S = 1.0
"""How often the store looks at its own health, and the longest wait of a job that is retried."""

FIRST_RETRY_S = 0.1
LONGEST_REPAIR_PAUSE_S = 60.0
"""Between attempts at a repair, each of which reads the whole database."""

_CRASH_ID_BYTES = 12  # A billion crashes collide with odds of one in 10^11.

log = structlog.get_logger()


class _NotRekeyedYet(StoreError):
    """A crash that seems new may be a known bug under a new title."""


class _Committed(NamedTuple):
    results: list[CommitResult]
    targets: set[str]
    """The targets that have new alerts."""


class Store:
    """One state folder, owned until `close`. Every failure is a StoreError."""

    def __init__(
        self,
        folder: Path,
        registry: CollectorRegistry,
        policies: Sequence[AlertPolicy],
        clock: Clock,
        health: Health,
        metric_labels: Sequence[str],
        parser: ParserSetup,
    ) -> None:
        """Blocks; use `open`."""
        self.folder = folder
        self._policies, self._clock = policies, clock
        self._subscribers: list[Callable[[CommitResult], None]] = []
        self._outbox_events: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.parser = parser
        self._rekeyed, self._parser_changed = asyncio.Event(), asyncio.Event()
        self._full = Problem(
            health, "store", failed="no room for new bugs", recovered="there is room for new bugs"
        )
        self._policy_failure = Problem(
            health, "alerts", failed="cannot decide on alerts", recovered="alerts are raised again"
        )
        path = folder / database.FILE_NAME
        with ExitStack() as stack, database.explained(path):
            stack.enter_context(owning(folder))
            self._connections = Connections(path, health)
            stack.callback(self._connections.close)
            self.uuid = self._connections.uuid
            self._metrics = StoreMetrics(
                registry, partial(self.read_blocking, bugs.count_by_state), metric_labels
            )
            self._metrics.damaged.set_function(lambda: len(damage.set_aside_in(folder)))
            with suppress(StoreOutage):
                if not self.read_blocking(rekeying.stale_bugs, parser):
                    self._rekeyed.set()
            self._resources = stack.pop_all()

    @classmethod
    async def open(
        cls,
        folder: Path,
        registry: CollectorRegistry,
        policies: Sequence[AlertPolicy] = (),
        *,
        clock: Clock | None = None,
        health: Health | None = None,
        metric_labels: Sequence[str] = (),
        parser: ParserSetup = rekeying.DEFAULT_PARSER,
    ) -> Self:
        """Take the folder, and create, upgrade or replace its database. Then run `maintain`."""
        clock = clock or Clock()
        return await asyncio.to_thread(
            cls, folder, registry, policies, clock, health or Health(clock), metric_labels, parser
        )

    async def maintain(self) -> None:
        """Re-key bugs, look for damage and recover from outages, until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._watch_health())
            group.create_task(self._keep_rekeyed())
            await self._rekeyed.wait()
            with suppress(StoreError):  # Damage that this finds is repaired like any other.
                await self.read(damage.check)
            await self._watch_bug_limit()

    def use_parser(self, parser: ParserSetup) -> None:
        """Re-key the bugs if the rules or maps have changed. Call it before consoles use them."""
        if parser.id != self.parser.id:
            self.parser = parser
            self._rekeyed.clear()
            self._parser_changed.set()

    async def close(self) -> None:
        """Finish the writes that are under way, and give up the folder."""
        await asyncio.to_thread(self._resources.close)
        self._rekeyed.set()  # Commits that wait for it now fail instead.

    @property
    def is_out(self) -> bool:
        """Whether the disk or the database is failing now."""
        return self._connections.outage is not None

    def notices(self) -> list[str]:
        """What an operator should know, although the store works."""
        notices = [
            f"a damaged database was set aside in {folder}"
            for folder in damage.set_aside_in(self.folder)
        ]
        if not self._rekeyed.is_set():
            notices.append("new bugs wait until the known ones have the current parser's titles")
        return notices

    def crash_id(self, stream: str, generation: int, offset: int) -> str:
        """The id of the crash at this offset: the same however often it is read."""
        place = json.dumps([self.uuid, stream, generation, offset])
        return hashlib.blake2b(place.encode(), digest_size=_CRASH_ID_BYTES).hexdigest()

    async def cursor(self, stream: str) -> Cursor | None:
        """The stream's last committed cursor."""
        return await self.read(cursors.load, storable(stream))

    async def cursors(self) -> dict[str, Cursor]:
        """Every stream's last committed cursor."""
        return await self.read(cursors.load_all)

    async def commit(self, *batches: Batch) -> list[CommitResult]:
        """Store events, their bugs, their alerts and the cursors: all of them, or none.

        There is a result for each crash. After a failure, commit the same events again before any
        later cursor.
        """
        return await asyncio.shield(self._commit(batches))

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
        except (_NotRekeyedYet, InvalidChange, UnknownId):
            raise
        except StoreError:
            self._metrics.failed_writes.inc()
            raise

    async def retrying(self, job: Callable[[], Awaitable[T]]) -> T:
        """Run `job` until it ends with anything but a StoreOutage, which the store reports."""
        failures = count(1)
        while True:
            with suppress(StoreOutage):
                return await job()
            await self._clock.sleep(backoff_s(next(failures), FIRST_RETRY_S, CHECK_EVERY_S))

    async def _commit(self, batches: Sequence[Batch]) -> list[CommitResult]:
        """Shield it: a queued transaction cannot be cancelled, so neither may what follows."""
        while True:
            try:
                results, targets = await self.write(self._store_all, batches)
                break
            except _NotRekeyedYet:
                await self._rekeyed.wait()
        for target in targets:
            self._outbox_events[target].set()
        loop = asyncio.get_running_loop()
        for result in results:
            if result.counted:
                self._metrics.count(result.crash)
                self._metrics.ungrouped.inc(grouping.is_overflow(result.bug))
            for callback in self._subscribers if result.changed else ():
                loop.call_soon(callback, result)  # One that raises must not fail the commit.
        return results

    def _store_all(self, db: Connection, batches: Sequence[Batch]) -> _Committed:
        now = self._clock.now()
        committed = _Committed([], set())
        for result in commit.store_each(db, batches, now, self.parser):
            seems_new = result.before is None or grouping.is_overflow(result.bug)
            if seems_new and not self._rekeyed.is_set():
                raise _NotRekeyedYet("the known bugs are still being re-keyed")
            committed.results.append(result)
            if result.changed:
                committed.targets.update(self._raise_alerts(db, result, now))
        return committed

    def _raise_alerts(self, db: Connection, result: CommitResult, now: float) -> set[str]:
        """Queue the policies' alerts, and return their targets. A faulty policy costs no crash."""
        history, targets, failure = History(db, result, now), set(), None
        for policy in self._policies:
            try:
                for alert in policy(result, history):
                    outbox.add(db, alert, result.bug.id, now)
                    targets.add(alert.target)
            except Exception as error:
                if database.error_type(error) is not StoreError:
                    raise  # The database failed, not the policy.
                failure = error
        if failure:  # The history stays as it was, so the bug is still new at its next crash.
            if self._policy_failure.reason is None:
                log.error("an alert policy failed", crash=result.crash.id, exc_info=failure)
            self._policy_failure.set(f"internal error: {failure!r}")
        else:
            history.extend()
            self._policy_failure.clear()
        return targets

    async def _keep_rekeyed(self) -> None:
        while True:
            self._parser_changed.clear()
            try:
                await self._rekey(self.parser)
            except Exception:  # A repeated alert is better than none.
                log.exception("cannot re-key the known bugs")
            if not self._parser_changed.is_set():
                self._rekeyed.set()
                await self._parser_changed.wait()

    async def _rekey(self, parser: ParserSetup) -> None:
        for batch in await self.retrying(partial(self.read, rekeying.stale_bugs, parser)):
            found = await self.retrying(partial(self.read, rekeying.reread, batch, parser))
            changed = await self.retrying(partial(self.write, rekeying.apply, found, parser))
            self._metrics.rekeyed.inc(changed)

    async def _watch_health(self) -> None:
        repairs = 0
        while True:
            await self._clock.sleep(CHECK_EVERY_S)
            is_repair = self._connections.seems_damaged
            if self.is_out:
                await asyncio.to_thread(self._connections.recover)
            self._connections.report_stuck_write()
            repairs = repairs + 1 if is_repair else 0
            if repairs and self._connections.seems_damaged:
                await self._clock.sleep(backoff_s(repairs, CHECK_EVERY_S, LONGEST_REPAIR_PAUSE_S))

    async def _watch_bug_limit(self) -> None:
        """Polls, since a command may resolve bugs from another process."""
        unresolved = f"{grouping.MAX_BUGS:,} bugs are unresolved"
        while True:
            if await self.retrying(partial(self.read, grouping.is_full)):
                self._full.set(f"{unresolved}, so no new one is announced: resolve some")
            else:
                self._full.clear()
            await self._clock.sleep(CHECK_EVERY_S)
