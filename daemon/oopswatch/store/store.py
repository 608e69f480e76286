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

import structlog
from prometheus_client import CollectorRegistry

from oopswatch.runtime.backoff import backoff_s
from oopswatch.runtime.clock import Clock
from oopswatch.runtime.health import Health, Problem
from oopswatch.store import cursors
from oopswatch.store.alerting import outbox
from oopswatch.store.commit import AlertPolicy, BootPolicy, Committed, NotRekeyedYet, commit
from oopswatch.store.db import corruption, database
from oopswatch.store.db.connections import Connections
from oopswatch.store.errors import InvalidChange, StoreError, StoreOutage, UnknownId
from oopswatch.store.folder import owning
from oopswatch.store.metrics import StoreMetrics
from oopswatch.store.queries import bugs
from oopswatch.store.recording import joining, rekeying
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.records import Batch, CommitResult, Cursor, SourceState
from oopswatch.store.transactions import Job, P, T

CHECK_EVERY_S = 1.0
"""How often the store looks at its own health, and the longest wait of a job that is retried."""

FIRST_RETRY_S = 0.1

_CRASH_ID_BYTES = 12  # A billion crashes collide with odds of one in 10^11.

log = structlog.get_logger()


class Store:
    """One state folder, owned until `close`. Every failure is a StoreError."""

    def __init__(
        self,
        folder: Path,
        registry: CollectorRegistry,
        policies: Sequence[AlertPolicy] = (),
        *,
        clock: Clock | None = None,
        health: Health | None = None,
        metric_labels: Sequence[str] = (),
        parser: ParserSetup = rekeying.DEFAULT_PARSER,
    ) -> None:
        """Take the folder, and create, upgrade or replace its database. Then `maintain` it."""
        self.folder, self._policies, self.clock = folder, policies, clock or Clock()
        self.health = health = health or Health(self.clock)
        self._subscribers: list[Callable[[CommitResult], None]] = []
        self._outbox_events: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self.parser = parser
        self.boot_policy: BootPolicy | None = None
        self.rekeyed, self.parser_changed = asyncio.Event(), asyncio.Event()
        self._policy_failure = Problem(
            health, "alerts", failed="cannot decide on alerts", recovered="alerts are raised again"
        )
        path = folder / database.FILE_NAME
        with ExitStack() as stack, database.explained(path):
            stack.enter_context(owning(folder))
            self.connections = Connections(path, health)
            stack.callback(self.connections.close)
            self.uuid = self.connections.uuid
            self.metrics = StoreMetrics(
                registry, lambda: self.connections.read(bugs.count_by_state).result(), metric_labels
            )
            self.metrics.damaged.set_function(lambda: len(corruption.set_aside_in(folder)))
            with suppress(StoreOutage):
                if not self.connections.read(lambda db: rekeying.stale_bugs(db, parser)).result():
                    self.rekeyed.set()
            self._resources = stack.pop_all()

    @classmethod
    async def open(cls: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Make a store in a thread, since that blocks."""
        return await asyncio.to_thread(cls, *args, **kwargs)

    def use_parser(self, parser: ParserSetup) -> None:
        """Re-key the bugs if the rules or maps have changed. Call it before consoles use them."""
        if parser.id != self.parser.id:
            self.parser = parser
            self.rekeyed.clear()
            self.parser_changed.set()

    async def close(self) -> None:
        """Finish the writes that are under way, and give up the folder."""
        await asyncio.to_thread(self._resources.close)
        self.rekeyed.set()  # Commits that wait for it now fail instead.

    @property
    def is_out(self) -> bool:
        """Whether the disk or the database is failing now."""
        return self.connections.outage is not None

    def notices(self) -> list[str]:
        """What an operator should know, although the store works."""
        notices = [
            f"a damaged database was set aside in {folder}"
            for folder in corruption.set_aside_in(self.folder)
        ]
        if not self.rekeyed.is_set():
            notices.append("new bugs wait until the known ones have the current parser's titles")
        return notices

    def backlogs(self, *states: outbox.State) -> dict[str, outbox.Backlog]:
        """`outbox.backlogs` for the thread of a scrape, which it blocks."""
        return self.connections.read(lambda db: outbox.backlogs(db, *states)).result()

    def database_bytes(self) -> int:
        """The size of the database, with its log."""
        total = 0
        for path in self.folder.glob(f"{database.FILE_NAME}*"):
            with suppress(OSError):
                total += path.stat().st_size
        return total

    async def probe(self) -> None:
        """Return once the writer and a reader have answered, be it with an error."""
        with suppress(StoreError):
            await self.write(database.touch)
            await self.read(database.schema_version)

    def crash_id(self, stream: str, generation: int, offset: int) -> str:
        """The id of the crash at this offset: the same however often it is read."""
        place = json.dumps([self.uuid, stream, generation, offset])
        return hashlib.blake2b(place.encode(), digest_size=_CRASH_ID_BYTES).hexdigest()

    async def cursor(self, stream: str) -> Cursor | None:
        """The stream's last committed cursor."""
        return await cursors.load(self, stream)

    async def cursors(self) -> dict[str, Cursor]:
        """Every stream's last committed cursor."""
        return await cursors.load_all(self)

    async def source_state(self, address: str) -> SourceState:
        """The source's last committed state."""
        return await cursors.load_source(self, address)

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

    async def read(self, job: Job[T]) -> T:
        """As `Storage.read`."""
        return await asyncio.wrap_future(self.connections.read(job))

    async def write(self, job: Job[T]) -> T:
        """As `Storage.write`."""
        try:
            return await asyncio.wrap_future(self.connections.write(job))
        except (NotRekeyedYet, InvalidChange, UnknownId):
            raise
        except StoreError:
            self.metrics.failed_writes.inc()
            raise

    async def retrying(self, job: Callable[[], Awaitable[T]]) -> T:
        """Run `job` until it ends with anything but a StoreOutage, which the store reports."""
        failures = count(1)
        while True:
            with suppress(StoreOutage):
                return await job()
            await self.clock.sleep(backoff_s(next(failures), FIRST_RETRY_S, CHECK_EVERY_S))

    async def _commit(self, batches: Sequence[Batch]) -> list[CommitResult]:
        """Shield it: a queued transaction cannot be cancelled, so neither may what follows."""
        while True:
            try:
                results, targets, failure = await self.write(partial(self._commit_now, batches))
                break
            except NotRekeyedYet:
                await self.rekeyed.wait()
        if failure:
            if self._policy_failure.reason is None:
                log.error("an alert policy failed", exc_info=failure)
            self._policy_failure.set(f"internal error: {failure!r}")
        elif any(result.changed for result in results):
            self._policy_failure.clear()
        for target in targets:
            self._outbox_events[target].set()
        loop = asyncio.get_running_loop()
        for result in results:
            if result.counted:
                self.metrics.count(result.crash)
                self.metrics.ungrouped.inc(joining.is_overflow(result.bug))
            for callback in self._subscribers if result.changed else ():
                loop.call_soon(callback, result)  # One that raises must not fail the commit.
        return results

    def _commit_now(self, batches: Sequence[Batch], db: Connection) -> Committed:
        now, is_rekeyed = self.clock.now(), self.rekeyed.is_set()
        return commit(
            db,
            batches,
            now,
            self.parser,
            self._policies,
            boot_policy=self.boot_policy,
            is_rekeyed=is_rekeyed,
        )
