"""The daemon's side of `sources.base.Console`: what one source or console owns while it runs."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakValueDictionary

import structlog

from oopswatch.consoles.spool import Spool, Spools
from oopswatch.consoles.status import State
from oopswatch.intake.committer import Committer, CrashSink, Parsed
from oopswatch.intake.limits import DescriptorBudget
from oopswatch.intake.metrics import IntakeMetrics
from oopswatch.intake.parsing import StreamParser
from oopswatch.intake.scheduler import Scheduler
from oopswatch.intake.status import StatusTracker
from oopswatch.intake.stream import (
    FileStream,
    ScheduledStream,
    SpooledStream,
    StreamParts,
)
from oopswatch.runtime.health import Health
from oopswatch.runtime.tasks import Tasks, in_background
from oopswatch.sources.base import LostBytes, LostRecords, Refused, SourceError
from oopswatch.sources.settings import SourceSettings
from oopswatch.sources.stream.share import Share
from oopswatch.sources.watcher import Watcher
from oopswatch.store import Cursor, CursorKey, ParserSetup, Purpose, SourceState, StoreError

LAST_PARSE_S = 0.5
"""How long a stopping daemon goes on parsing. What is left is parsed at the next start."""

SILENCE_CHECK_S = 1.0

log = structlog.get_logger()


@dataclass(slots=True)
class Consoles:
    """The open consoles, and what they all use."""

    sink: CrashSink
    spools: Spools
    scheduler: Scheduler
    watcher: Watcher
    budget: DescriptorBudget
    metrics: IntakeMetrics
    health: Health
    parser: ParserSetup = field(default_factory=ParserSetup)
    by_address: dict[str, "OpenConsole"] = field(default_factory=dict)
    is_stopping: bool = False
    _locks: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    def lock(self, address: str) -> asyncio.Lock:
        """The lock that whoever uses an address's cursors and spool holds."""
        return self._locks.setdefault(address, asyncio.Lock())

    @asynccontextmanager
    async def open(
        self,
        address: str,
        name: str,
        labels: Mapping[str, str],
        settings: SourceSettings,
        *,
        discovered: bool,
        skip_history: bool,
    ) -> AsyncIterator["OpenConsole"]:
        """A console, listed while in use. If two sources lead to one address, the second waits."""
        address = _storable(address)
        async with self.lock(address), in_background() as tasks:
            status = StatusTracker(
                _storable(name),
                address,
                {key: _storable(value) for key, value in labels.items()},
                settings,
                discovered=discovered,
                metrics=self.metrics,
                health=self.health,
                tasks=tasks,
            )
            console = self.by_address[address] = OpenConsole(self, status, tasks, skip_history)
            try:
                yield console
            finally:
                try:
                    await console.finish()
                finally:
                    console.abandon()
                    status.close()
                    self.budget.release(address)
                    del self.by_address[address]


class OpenConsole:
    """A `Console`. Its stream is made when the source first asks for it."""

    def __init__(
        self, consoles: Consoles, status: StatusTracker, tasks: Tasks, skip_history: bool
    ) -> None:
        self._consoles, self.status, self._tasks = consoles, status, tasks
        self.name, self.discovered, self.skip_history = status.name, status.discovered, skip_history
        self.settings, self.configured_name = status.settings, status.settings.name
        self.clock, self.watcher = consoles.health.clock, consoles.watcher
        self.share: Share | None = None
        self._store = consoles.sink.store
        self._committer = Committer(consoles.sink, status, tasks, self.clock)
        self._parts = StreamParts(status, self._committer, consoles.scheduler, tasks, self.clock)
        self._spool: Spool | None = None
        self._spooled: SpooledStream | None = None
        self._file: FileStream | None = None
        self._parsers: list[StreamParser] = []
        self._state = SourceState()
        self._was_refused = False

    def identify(self, host: str, *, kernel: str | None = None) -> None:
        self.status.host = _storable(host)
        self.status.kernel = self.status.kernel or kernel

    def set_caution(self, text: str | None) -> None:
        if text and text != self.status.caution:
            log.warning("source is limited", source=self.name, reason=text)
        self.status.caution = text

    def set_state(self, state: State, reason: str | None = None) -> None:
        if state == "up" and not self._parsers:
            self.status.finder = True
        self.status.set_state(state, reason and _storable(reason))

    def lost(self, reason: LostBytes | LostRecords, count: int = 1) -> None:
        self.status.lost(reason, count)

    async def live(
        self, *, bookmarked: bool = False, report_reboots: bool = False
    ) -> SpooledStream:
        if self._spooled is None:
            parser = await self._open_parser("spool", report_reboots)
            on_loss = partial(self.status.lost, "spool_write")
            spool = self._spool = await self._consoles.spools.open(self.status.address, on_loss)
            self.status.last_output = spool.last_written
            if bookmarked:
                await spool.rewind(parser.saved.spooled_to if parser.saved.bookmark else 0)
            if path := self.settings.share_path(self.status.labels):
                self.share = Share(path, self._consoles.health, self.name)
                self._tasks.start(self.share.serve())
            self._spooled = SpooledStream(
                parser, self._parts, spool, self.share, bookmarked=bookmarked
            )
            self._attend(self._spooled)
        if bookmarked:  # What is in the spool must be parsed under the origin that it came with.
            await self._spooled.drain()
        return self._spooled

    async def replayable(self, bookmark_at: Callable[[int], str]) -> FileStream:
        parser = await self._open_parser("direct", report_reboots=False)
        self._file = FileStream(parser, self._parts, bookmark_at)
        self._attend(self._file)
        if self.settings.share:
            log.warning("a file is not shared; anyone can read it as it is", source=self.name)
        return self._file

    async def saved_bookmarks(self, *, of_all: bool) -> list[tuple[str, int]]:
        if of_all:
            with _as_source_error():
                saved = await self._store.cursors()
            cursors = [
                each for key, each in saved.items() if CursorKey.parse(key).purpose == "direct"
            ]
        else:
            cursors = [await self._load("direct") or Cursor()]
        return [(each.bookmark, each.reached) for each in cursors if each.bookmark]

    async def load_state(self) -> str | None:
        if self._state.text is None:
            with _as_source_error():
                saved = await self._store.source_state(self.status.address)
            self._state = self._state._replace(text=saved.text)
        return self._state.text

    def save_state(self, state: str) -> None:
        if state != self._state.text:
            self._save(self._state._replace(text=state))

    def discover(
        self,
        address: str,
        name: str,
        *,
        labels: Mapping[str, str] | None = None,
        preexisting: bool = False,
    ) -> AbstractAsyncContextManager["OpenConsole"]:
        return self._consoles.open(
            address,
            name,
            {**self.status.labels, **(labels or {})},
            self.settings,
            discovered=True,
            skip_history=self.skip_history and preexisting,
        )

    async def record_start(self) -> None:
        """Record that the source has run, since history is skipped only on its very first start."""
        load = partial(self._store.source_state, self.status.address)
        try:
            is_first = not (await self._store.retrying(load)).has_started
        except StoreError:
            is_first = False  # Reading history is the choice that cannot miss a crash.
        if is_first:
            self._save(self._state._replace(has_started=True))
        else:
            self.skip_history = False

    def use_parser(self, setup: ParserSetup) -> None:
        """Parse with these rules and this kernel map from now on."""
        for parser in self._parsers:
            parser.use(setup)

    async def finish(self) -> None:
        """Store all there is. When the daemon stops, an open report is left for the next run."""
        is_stopping = self._consoles.is_stopping
        if self._spooled and not is_stopping:
            self._spooled.end_input()
        for stream in filter(None, (self._spooled, self._file)):
            with suppress(TimeoutError):
                async with self.clock.timeout(LAST_PARSE_S) if is_stopping else nullcontext():
                    await stream.drain()
            stream.close()
        gone = replace(self.status.snapshot(), state="gone", silent=False, since=self.clock.now())
        if self._spool:
            await self._spool.close(gone)
        elif self._file and self.status.state == "gone":
            await self._consoles.spools.note_gone(gone)
        await self._committer.flush()

    def abandon(self) -> None:
        """Let go of everything, stored or not."""
        self._tasks.cancel()
        for stream in filter(None, (self._spooled, self._file)):
            stream.close()
        self._committer.close()

    def _save(self, state: SourceState) -> None:
        self._state = state
        self._committer.add(self.status.address, Parsed(None, source_state=state))

    def _key(self, purpose: Purpose) -> str:
        return str(CursorKey(purpose, self.status.address))

    async def _load(self, purpose: Purpose) -> Cursor | None:
        with _as_source_error():
            return await self._store.cursor(self._key(purpose))

    async def _open_parser(self, purpose: Purpose, report_reboots: bool) -> StreamParser:
        try:
            self._consoles.budget.admit(self.status.address, 2 if purpose == "spool" else 1)
        except Refused:
            if not self._was_refused:
                self.status.lost("console_limit")
            self._was_refused = True
            raise
        if self.settings.report_reboots is not None:
            report_reboots = self.settings.report_reboots
        key, saved = self._key(purpose), await self._load(purpose) or Cursor()
        setup = self._consoles.parser
        parser = StreamParser(key, saved, setup, report_reboots, self.status, self._store)
        self._parsers.append(parser)
        return parser

    def _attend(self, stream: ScheduledStream) -> None:
        self.status.has_backlog = lambda: stream.has_backlog
        if limit_s := self.settings.expect_output_every:
            self._tasks.start(self._watch_for_silence(stream, limit_s))

    async def _watch_for_silence(self, stream: ScheduledStream, limit_s: float) -> None:
        """Report once each time that the console is up and prints nothing for `limit_s`."""
        status, clock = self.status, self.clock
        recheck_s = min(limit_s, SILENCE_CHECK_S)

        def remaining_s() -> float:
            return max(stream.read_at, status.changed_at) + limit_s - clock.monotonic()

        while stream.was_silent:  # A restart is no sign of life.
            status.silent = status.state == "up"
            await clock.sleep(recheck_s)
        while True:
            await clock.sleep(max(remaining_s(), 0))
            if remaining_s() < -recheck_s:  # The daemon may have stood still: let it read first.
                await clock.sleep(recheck_s)
            if remaining_s() <= 0:
                if status.state == "up" and not status.silent and not stream.is_behind:
                    status.silent = True
                    stream.report_silence(limit_s)
                await clock.sleep(recheck_s)


@contextmanager
def _as_source_error() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise SourceError(str(error)) from error


def _storable(text: str) -> str:
    """The text with stray bytes spelled out. File names need not be UTF-8, but the store does."""
    return os.fsencode(text).decode(errors="backslashreplace")
