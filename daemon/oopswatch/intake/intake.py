"""The set of running sources."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple, Self

import structlog
from prometheus_client import CollectorRegistry

from oopswatch.console_status import ConsoleStatus
from oopswatch.intake.committer import Enrich, Outlet
from oopswatch.intake.console import OpenConsole, Shared, open_console
from oopswatch.intake.metrics import IntakeMetrics
from oopswatch.intake.room import Room, raise_descriptor_limit
from oopswatch.intake.settings import SpoolSettings
from oopswatch.sources.base import Source, SourceError
from oopswatch.sources.registry import parse_source
from oopswatch.sources.settings import SourceSettings
from oopswatch.sources.supervisor import LONGEST_PAUSE_S, supervise
from oopswatch.store import Store
from oopswatch.store.consoles.spool import Spools

STOP_S = 2.0
"""How long stopping waits for the store. What it does not take is read again at the next start."""

log = structlog.get_logger()


class _Running(NamedTuple):
    settings: SourceSettings
    task: asyncio.Task[None]


class Intake:
    """Follows sources and stores their crashes, from `async with` until its end."""

    def __init__(
        self,
        store: Store,
        spool_folder: Path,
        registry: CollectorRegistry,
        spool: SpoolSettings | None = None,
        enrich: Enrich | None = None,
    ) -> None:
        spools = Spools(spool_folder, (spool or SpoolSettings()).max_bytes_per_console)
        room = Room(raise_descriptor_limit())
        self._shared = Shared(Outlet(store, enrich), spools, IntakeMetrics(registry), room)
        self._running: dict[str, _Running] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        """Those of the running sources, and of removed ones that are still saving."""
        self._helpers: list[asyncio.Task[None]] = []
        self._finished = asyncio.Event()

    async def __aenter__(self) -> Self:
        helpers = (self._shared.watcher.run(), self._shared.spools.run())
        self._helpers = [asyncio.create_task(helper) for helper in helpers]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._shared.stopping = True
        self.apply([])
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=STOP_S)
        if self._tasks:
            log.warning("stopped before all was stored; the next start reads it again")
        for console in self._shared.consoles.values():
            console.abandon()  # A glob's consoles would not feel a second cancellation.
        remaining = [*self._tasks, *self._helpers]
        for task in remaining:
            task.cancel()
        await asyncio.wait(remaining, timeout=STOP_S / 2)
        self._shared.spools.close()

    def apply(self, sources: Iterable[SourceSettings]) -> None:
        """Make these the running sources. Those whose settings are unchanged are not disturbed."""
        wanted: dict[str, tuple[SourceSettings, Source]] = {}
        for settings in sources:
            source = parse_source(settings.source)
            if source.address in wanted:
                log.warning("source given twice; following it once", source=settings.source)
            wanted.setdefault(source.address, (settings, source))
        for address, running in list(self._running.items()):
            if address not in wanted or wanted[address][0] != running.settings:
                self._running.pop(address).task.cancel()
        for address, (settings, source) in wanted.items():
            if address not in self._running:
                task = asyncio.create_task(self._run(settings, source))
                task.add_done_callback(self._on_done)
                self._tasks.add(task)
                self._running[address] = _Running(settings, task)
                self._finished.clear()

    async def finished(self) -> None:
        """Return once every source has ended for good, and its crashes are stored."""
        await self._finished.wait()

    def consoles(self) -> list[ConsoleStatus]:
        """Every source, and every console that one has found."""
        return [console.health.status() for console in list(self._shared.consoles.values())]

    @asynccontextmanager
    async def while_closed(self, address: str) -> AsyncIterator[bool]:
        """Yields whether a console is out of use. If so, it stays so until the block ends."""
        claim = self._shared.claims.setdefault(address, asyncio.Lock())
        if claim.locked():
            yield False
            return
        async with claim:
            yield True

    async def probe(self) -> None:
        """Return once the threads that read files and write spools have shown that they move.

        Raises `RuntimeError` if only a restart would help. A source that is down is no such case.
        """
        await self._shared.spools.probe()
        await asyncio.to_thread(lambda: None)
        if failures := self._failures():
            raise RuntimeError(failures[0])

    def problems(self) -> list[str]:
        """What is wrong, for the health check."""
        of_consoles = [
            f"{each.name}: {problem}"
            for each in self._shared.consoles.values()
            for problem in (each.health.problem, each.share and each.share.problem)
            if problem
        ]
        return [*self._failures(), *filter(None, [self._shared.spools.problem]), *of_consoles]

    def _failures(self) -> list[str]:
        return [
            f"intake stopped working: {task.exception()!r}"
            for task in (*self._helpers, *(each.task for each in self._running.values()))
            if task.done() and not task.cancelled() and task.exception()
        ]

    async def _run(self, settings: SourceSettings, source: Source) -> None:
        async with open_console(
            self._shared,
            source.address,
            settings.name or settings.source,
            settings.labels,
            settings,
            discovered=False,
            skip_history=not settings.from_start,
        ) as console:
            await _note_start(console)
            await supervise(source, console)

    def _on_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("a source stopped for good", exc_info=task.exception())
        elif self._running and not self._tasks:
            self._finished.set()


async def _note_start(console: OpenConsole) -> None:
    while True:
        try:
            return await console.note_start()
        except SourceError as error:
            console.set_state("down", str(error))
            await asyncio.sleep(LONGEST_PAUSE_S)
