"""The set of running sources."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import structlog
from prometheus_client import CollectorRegistry

from oopswatch.consoles.spool import Spools
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.intake.committer import CrashSink, Enrich
from oopswatch.intake.console import Consoles
from oopswatch.intake.limits import DescriptorBudget, raise_descriptor_limit
from oopswatch.intake.metrics import IntakeMetrics
from oopswatch.intake.scheduler import Scheduler
from oopswatch.intake.settings import SpoolSettings
from oopswatch.runtime.health import Health
from oopswatch.runtime.tasks import Tasks, in_background
from oopswatch.sources.base import Source
from oopswatch.sources.listener import Listener
from oopswatch.sources.registry import parse_source
from oopswatch.sources.settings import SourceSettings
from oopswatch.sources.supervisor import supervise
from oopswatch.sources.watcher import Watcher
from oopswatch.store import ParserSetup, Store

STOP_S = 2.0
"""How long stopping waits for the store. What it does not take is read again at the next start."""

log = structlog.get_logger()


class _Running(NamedTuple):
    settings: SourceSettings
    task: asyncio.Task[None]


class Intake:
    """Follows sources and stores their crashes, during `running`."""

    def __init__(
        self,
        store: Store,
        spool_folder: Path,
        registry: CollectorRegistry,
        health: Health,
        spool: SpoolSettings | None = None,
        enrich: Enrich | None = None,
    ) -> None:
        self._clock = health.clock
        self._consoles = Consoles(
            CrashSink(store, enrich),
            Spools(spool_folder, (spool or SpoolSettings()).max_bytes_per_console, health),
            Scheduler(health.clock),
            Watcher(health.clock),
            DescriptorBudget(raise_descriptor_limit()),
            IntakeMetrics(registry),
            health,
        )
        self._tasks: Tasks | None = None
        self._running: dict[str, _Running] = {}
        self._open_sources = 0
        """The running sources that have not ended, and removed ones that are still saving."""
        self._all_closed = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Follow the sources given to `apply` during the block. If a part fails, the block does."""
        consoles = self._consoles
        parts = (consoles.scheduler, consoles.watcher, consoles.spools)
        async with in_background(*(part.run() for part in parts)) as self._tasks:
            try:
                yield
                consoles.is_stopping = True
                self.apply([])
                if self._open_sources:
                    await self._clock.sleep(STOP_S, until=self._all_closed)
                if self._open_sources:
                    log.warning("stopped before all was stored; the next start reads it again")
            finally:
                for console in consoles.by_address.values():
                    console.abandon()
                consoles.spools.close()

    def apply(self, sources: Iterable[SourceSettings]) -> None:
        """Make these the running sources. Those whose settings are unchanged are not disturbed."""
        wanted: dict[str, tuple[SourceSettings, Source]] = {}
        for settings in sources:
            source = parse_source(settings.source)
            if source.address in wanted:
                log.warning("source given twice; following it once", source=settings.source)
            wanted.setdefault(source.address, (settings, source))
        listeners = [each.scheme for _, each in wanted.values() if isinstance(each, Listener)]
        for address, (settings, source) in wanted.items():
            # Two ports may hear different machines at one address, which need different names.
            if isinstance(source, Listener) and listeners.count(source.scheme) > 1:
                named = settings.model_copy(update={"name": settings.name or address})
                wanted[address] = named, source
        for address, running in list(self._running.items()):
            if address not in wanted or wanted[address][0] != running.settings:
                self._running.pop(address).task.cancel()
        for address, (settings, source) in wanted.items():
            if address not in self._running:
                self._start(settings, source)

    def use_parser(self, setup: ParserSetup) -> None:
        """Parse every console with these rules and this kernel map from now on."""
        if setup.id != self._consoles.parser.id:
            self._consoles.parser = setup
            for console in self._consoles.by_address.values():
                console.use_parser(setup)

    async def finished(self) -> None:
        """Return once every source has ended for good, and its crashes are stored."""
        while await self._all_closed.wait() and not self._running:
            self._all_closed.clear()  # A reload removed them all, which is no end of input.

    def consoles(self) -> list[ConsoleStatus]:
        """Every source, and every console that one has found."""
        consoles = list(self._consoles.by_address.values())
        return [status for console in consoles for status in console.status.listed()]

    @asynccontextmanager
    async def while_closed(self, address: str) -> AsyncIterator[bool]:
        """Yields whether a console is out of use. If so, it stays so until the block ends."""
        lock = self._consoles.lock(address)
        if lock.locked():
            yield False
            return
        async with lock:
            yield True

    async def probe(self) -> None:
        """Return once the thread that writes the spools has shown that it moves."""
        await self._consoles.spools.probe()

    def _start(self, settings: SourceSettings, source: Source) -> None:
        if self._tasks and (task := self._tasks.start(self._follow(settings, source))):
            self._running[source.address] = _Running(settings, task)
            self._open_sources += 1
            self._all_closed.clear()
            task.add_done_callback(self._count_closed)

    def _count_closed(self, _task: asyncio.Task[None]) -> None:
        self._open_sources -= 1
        if not self._open_sources:
            self._all_closed.set()

    async def _follow(self, settings: SourceSettings, source: Source) -> None:
        async with self._consoles.open(
            source.address,
            settings.name or settings.source,
            settings.labels,
            settings,
            discovered=False,
            skip_history=not settings.from_start,
        ) as console:
            await console.record_start()
            await supervise(source, console)
