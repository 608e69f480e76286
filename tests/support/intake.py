"""A running intake with a real store, on a clock that tests can move forward."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
from prometheus_client import CollectorRegistry

from oopswatch.intake import Intake
from oopswatch.runtime.health import Health
from oopswatch.sources.settings import SourceSettings
from oopswatch.store import Store, maintain
from tests.support.clock import FastForwardClock
from tests.support.reports import warning_text
from tests.support.waiting import eventually

BANNER = b"Linux version 6.1.0 (build@lab) (gcc 12.2.0) #1 SMP\nCommand line: console=ttyS0\n"
CHATTER = b"eth0: link is up, 1000 Mbps, full duplex\n"


def warning(function):
    """A report that blames `function`, as a console sends it."""
    return warning_text(function).encode()


def halves(function):
    """`warning`, cut in the middle of a line of its call trace."""
    report = warning(function)
    middle = report.index(b"_write+0x")
    return report[:middle], report[middle:]


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


class Rig:
    """Starts and stops intakes on one state folder, and collects what they store."""

    def __init__(self, folder):
        self.folder = folder
        self.clock = FastForwardClock()
        self._stored = {}
        self._running = AsyncExitStack()

    async def start(self, *sources, spool=None, enrich=None, **settings):
        self.registry = CollectorRegistry()
        self.health = Health(self.clock)
        self.store = await Store.open(
            self.folder, self.registry, clock=self.clock, health=self.health
        )
        self._running.push_async_callback(self.store.close)
        self._running.callback(asyncio.create_task(maintain(self.store)).cancel)
        self.store.subscribe(lambda seen: self._stored.update({seen.crash.id: seen.crash}))
        spools = self.folder / "spool"
        self.intake = Intake(self.store, spools, self.registry, self.health, spool, enrich)
        await self._running.enter_async_context(self.intake.running())
        self.intake.apply(SourceSettings(source=str(each), **settings) for each in sources)
        await eventually(
            lambda: len(self.states) >= len(sources) or self.metric("read_bytes_total")
        )
        await eventually(lambda: "starting" not in self.states.values())

    async def stop(self):
        await self._running.aclose()

    @property
    def crashes(self):
        return list(self._stored.values())

    @property
    def functions(self):
        return [crash.function for crash in self.crashes]

    @property
    def states(self):
        return {console.name: console.state for console in self.intake.consoles()}

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"oopswatch_{name}", labels)

    async def has_read(self, count):
        await eventually(lambda: self.metric("read_bytes_total") >= count)

    async def until(self, condition):
        """Wait for `condition` while time passes quickly."""
        return await eventually(lambda: condition() or self.clock.skip(0.25))

    async def expect(self, *functions):
        """Exactly these crashes are stored, each of them whole."""
        await self.until(lambda: sum(crash.complete for crash in self.crashes) >= len(functions))
        assert sorted(self.functions) == sorted(functions)


@asynccontextmanager
async def intake_rig(folder):
    rig = Rig(folder)
    try:
        yield rig
    finally:
        await rig.stop()


@pytest.fixture
async def rig(tmp_path_factory):
    async with intake_rig(tmp_path_factory.mktemp("state")) as started:
        yield started
