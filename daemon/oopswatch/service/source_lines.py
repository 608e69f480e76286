"""Gives stored crashes their source lines: when a page shows one, and when symbols arrive."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import structlog

from oopswatch.config import Config
from oopswatch.kernel import Crash, Doubt
from oopswatch.store import CommitResult, Store, StoreError, reports
from oopswatch.symbols import FileAt, SourceView, rewrite
from oopswatch.symbols.background import Annotator, symbols_at
from oopswatch.symbols.places import Wanted

CHECK_EVERY_S = 15.0

MAX_WAITING = 500
"""The latest crashes that wait for symbols. Older ones gain their lines when they are shown."""

MAX_OF_BUG = 10
"""A bug's first crashes wait. After those only its latest does, so a flood pushes out no other."""

log = structlog.get_logger()


@dataclass(slots=True)
class _Waiting:
    crash_id: str
    console: str | None
    wanted: Wanted
    tried: list[object] | None
    """What was available at the last attempt."""


class SourceLines:
    """Changes only a crash's report: its bug stays the same, and nobody is told."""

    def __init__(self, store: Store, annotator: Annotator, config: Config) -> None:
        self._store, self._annotator, self.config = store, annotator, config
        self._waiting: dict[str, _Waiting] = {}
        store.subscribe(self._on_commit)

    async def view(self, crash: Crash, file_at: FileAt | None) -> SourceView:
        """What a page can show of a crash's source."""
        return await self._annotator.view(crash, self.config.source_of(crash.source), file_at)

    async def run(self) -> None:
        """Look for the symbols that crashes wait for, until cancelled."""
        await self._store.clock.sleep(CHECK_EVERY_S)
        with suppress(StoreError):
            for crash_id in await reports.latest_ids(self._store, MAX_WAITING // 2):
                if crash := await reports.by_id(self._store, crash_id):
                    self._wait(crash_id, crash)
        while True:
            for key, waiting in list(self._waiting.items()):
                try:
                    await self._retry(key, waiting)
                except StoreError:
                    break  # The store reports it.
                except Exception:
                    log.exception("cannot look up symbols", crash=waiting.crash_id)
                    self._waiting.pop(key, None)
            await self._store.clock.sleep(CHECK_EVERY_S)

    def _on_commit(self, result: CommitResult) -> None:
        is_early = result.bug.count <= MAX_OF_BUG
        self._wait(str(result.crash.id) if is_early else result.bug.id, result.crash)

    def _wait(self, key: str, crash: Crash) -> None:
        self._waiting.pop(key, None)
        if (wanted := Wanted.by(crash)).modules:
            tried: list[object] | None = None if Doubt.NO_DEBUG_INFO in crash.doubts else []
            self._waiting[key] = _Waiting(str(crash.id), crash.source, wanted, tried)
            if len(self._waiting) > MAX_WAITING:
                del self._waiting[next(iter(self._waiting))]

    async def _retry(self, key: str, waiting: _Waiting) -> None:
        symbols, run = symbols_at(self.config.source_of(waiting.console)), self._annotator.run
        available = []
        if symbols.may_have(waiting.wanted.release, waiting.wanted.build_ids):
            available = await run(partial(symbols.available, waiting.wanted))
        if available == waiting.tried:
            return
        if crash := await reports.by_id(self._store, waiting.crash_id):
            located = await run(partial(symbols.annotate, rewrite.with_failures(crash, [])))
            if located != crash:
                await reports.amend(self._store, crash, located)
            waiting.wanted = Wanted.by(located)
        waiting.tried = available
        if self._waiting.get(key) is waiting and not (crash and waiting.wanted.modules):
            del self._waiting[key]
