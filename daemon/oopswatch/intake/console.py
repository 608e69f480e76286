"""The daemon's side of `sources.base.Console`: what one source or console owns while it runs."""

import asyncio
import math
import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakValueDictionary

import structlog

from oopswatch.clock import Clock
from oopswatch.console_status import State
from oopswatch.intake.committer import Committer, Outlet
from oopswatch.intake.lulls import LONGEST_S, Lulls
from oopswatch.intake.metrics import IntakeMetrics
from oopswatch.intake.pipeline import Pipeline, place_of
from oopswatch.intake.room import Room
from oopswatch.intake.silence import watch_for_silence
from oopswatch.intake.status import Health
from oopswatch.intake.streams import DirectStream, ResumedStream, SpooledStream
from oopswatch.intake.turns import Turns
from oopswatch.sources.base import LostBytes, LostRecords, Refused, SourceError
from oopswatch.sources.settings import SourceSettings
from oopswatch.sources.stream.share import Share
from oopswatch.sources.watcher import Watcher
from oopswatch.store import Cursor, StoreError
from oopswatch.store.consoles.spool import Spool, Spools

log = structlog.get_logger()


@dataclass(slots=True)
class Shared:
    """What all consoles have in common."""

    outlet: Outlet
    spools: Spools
    metrics: IntakeMetrics
    room: Room
    clock: Clock = field(default_factory=Clock)
    turns: Turns = field(default_factory=Turns)
    lulls: Lulls = field(default_factory=Lulls)
    watcher: Watcher = field(default_factory=Watcher)
    consoles: dict[str, "OpenConsole"] = field(default_factory=dict)
    claims: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    stopping: bool = False


@asynccontextmanager
async def open_console(
    shared: Shared,
    address: str,
    name: str,
    labels: Mapping[str, str],
    settings: SourceSettings,
    *,
    discovered: bool,
    skip_history: bool,
) -> AsyncIterator["OpenConsole"]:
    """A console, listed while in use. Where two sources lead to one address, the second waits."""
    address, name = _storable(address), _storable(name)
    labels = {key: _storable(value) for key, value in labels.items()}
    async with shared.claims.setdefault(address, asyncio.Lock()):
        health = Health(name, address, labels, settings, shared.metrics, discovered=discovered)
        console = shared.consoles[address] = OpenConsole(shared, health, skip_history)
        try:
            yield console
        finally:
            try:
                await console.finish()
            finally:
                console.abandon()
                health.close()
                shared.room.release(address)
                del shared.consoles[address]


class OpenConsole:
    """A `Console`. Its stream is made when the source first asks for it."""

    def __init__(self, shared: Shared, health: Health, skip_history: bool) -> None:
        self._shared, self.health = shared, health
        self.name, self.discovered = health.name, health.discovered
        self.skip_history, self.watcher = skip_history, shared.watcher
        self.settings, self.configured_name = health.settings, health.settings.name
        self.clock = shared.clock
        self.share: Share | None = None
        self._committers: list[Committer] = []
        self._helpers: list[asyncio.Task[None]] = []
        self._spool: Spool | None = None
        self._live: SpooledStream | None = None
        self._bookmarked: ResumedStream | None = None
        self._replayable: DirectStream | None = None
        self._note: str | None = None
        self._note_committer: Committer | None = None
        self._was_refused = False

    def identify(self, host: str) -> None:
        self.health.host = _storable(host)

    def set_state(self, state: State, reason: str | None = None) -> None:
        self.health.set_state(state, reason and _storable(reason))

    def lost_bytes(self, reason: LostBytes, count: int) -> None:
        self.health.lost_bytes(reason, count)

    def lost_records(self, reason: LostRecords, count: int = 1) -> None:
        self.health.lost_records(reason, count)

    async def live(self, *, report_reboots: bool = False) -> SpooledStream:
        if self._live is None:
            pipeline = await self._pipeline("spool", report_reboots)
            spool = await self._open_spool()
            if path := self.settings.share_path(self.health.labels):
                self.share, self.health.shared_at = Share(path), str(path)
                self._helpers.append(asyncio.create_task(self.share.serve()))
            # A lull must not pass for silence.
            is_patient = (self.settings.expect_output_every or math.inf) > 2 * LONGEST_S
            lulls = self._shared.lulls if is_patient else None
            self._live = SpooledStream(pipeline, spool, self.health, self.share, lulls)
        return self._live

    async def bookmarked(self, *, report_reboots: bool = False) -> ResumedStream:
        if self._bookmarked is None:
            pipeline = await self._pipeline("spool", report_reboots)
            spool = await self._open_spool()
            self._bookmarked = await ResumedStream.open(pipeline, spool, self.health)
            self._live = self._bookmarked.spooled
        await self._bookmarked.spooled.drain()
        return self._bookmarked

    async def replayable(self) -> DirectStream:
        if self._replayable is None:
            pipeline = await self._pipeline("direct", report_reboots=False)
            self._replayable = DirectStream(pipeline, self.health)
            if self.settings.share:
                log.warning("a file is not shared; anyone can read it as it is", source=self.name)
        return self._replayable

    async def was_replayable(self) -> bool:
        return await self._load("direct") is not None

    async def saved_bookmarks(self) -> list[tuple[str, int]]:
        with _as_source_error():
            saved = await self._shared.outlet.store.cursors()
        places = (place_of(cursor) for key, cursor in saved.items() if key.startswith("direct "))
        return [(bookmark, reached) for bookmark, reached in places if bookmark]

    async def recall(self) -> str | None:
        if self._note is None and (cursor := await self._load("note")):
            self._note = cursor.position
        return self._note

    def remember(self, note: str) -> None:
        if self._note_committer is None:
            self._note_committer = Committer(
                self._shared.outlet,
                self._key("note"),
                self.health,
                lambda: Cursor(position=self._note or ""),
            )
            self._committers.append(self._note_committer)
        if note != self._note:
            self._note = note
            self._note_committer.save_now()

    async def note_start(self) -> None:
        """History is skipped only on a source's very first start. Later, all that is new counts."""
        if await self._load("started"):
            self.skip_history = False
            return
        marker = Committer(self._shared.outlet, self._key("started"), self.health, Cursor)
        self._committers.append(marker)
        marker.save_now()

    @asynccontextmanager
    async def discover(
        self,
        address: str,
        name: str,
        *,
        labels: Mapping[str, str] | None = None,
        preexisting: bool = False,
    ) -> AsyncIterator["OpenConsole"]:
        async with open_console(
            self._shared,
            address,
            name,
            {**self.health.labels, **(labels or {})},
            self.settings,
            discovered=True,
            skip_history=self.skip_history and preexisting,
        ) as console:
            yield console

    async def finish(self) -> None:
        """Store all there is. When the daemon stops, an open report is left for the next run."""
        for helper in self._helpers:
            helper.cancel()
        if self._live and self._spool:
            if not self._shared.stopping:
                self._live.end_input()
                await self._live.drain()
            self._live.stop()
            await self._spool.close()
        for committer in self._committers:
            await committer.flush()

    def abandon(self) -> None:
        """Let go of everything, stored or not."""
        for helper in self._helpers:
            helper.cancel()
        if self._live:
            self._live.stop()
        for committer in self._committers:
            committer.abandon()

    def _key(self, purpose: str) -> str:
        """A cursor's name in the store. One path may be a FIFO today and a file tomorrow."""
        return f"{purpose} {self.health.address}"

    async def _load(self, purpose: str) -> Cursor | None:
        with _as_source_error():
            return await self._shared.outlet.store.cursor(self._key(purpose))

    async def _open_spool(self) -> Spool:
        on_loss = partial(self.health.lost_bytes, "spool_write")
        self._spool = await self._shared.spools.open(self.health.address, on_loss)
        return self._spool

    def _take_room(self, descriptors: int) -> None:
        try:
            self._shared.room.admit(self.health.address, descriptors)
        except Refused:
            if not self._was_refused:
                self.health.lost_records("console_limit")
            self._was_refused = True
            raise

    async def _pipeline(self, purpose: str, report_reboots: bool) -> Pipeline:
        self._take_room(descriptors=2 if purpose == "spool" else 1)
        settings, health, saved = self.settings, self.health, await self._load(purpose)
        if settings.report_reboots is not None:
            report_reboots = settings.report_reboots
        outlet, turns, key = self._shared.outlet, self._shared.turns, self._key(purpose)
        pipeline = Pipeline(outlet, turns, key, saved, health, report_reboots=report_reboots)
        self._committers.append(pipeline.committer)
        if limit_s := settings.expect_output_every:
            self._helpers.append(asyncio.create_task(watch_for_silence(pipeline, health, limit_s)))
        return pipeline


@contextmanager
def _as_source_error() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise SourceError(str(error)) from error


def _storable(text: str) -> str:
    """File names need not be UTF-8, but what is stored and sent must be."""
    return os.fsencode(text).decode(errors="backslashreplace")
