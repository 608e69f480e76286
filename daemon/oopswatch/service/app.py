"""The parts of the daemon, and how they are joined."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from oopswatch.alerts.dispatcher import Dispatcher
from oopswatch.alerts.periodic import PeriodicAlerts
from oopswatch.alerts.policy import Policy
from oopswatch.clock import Clock
from oopswatch.config import Config, warnings_about
from oopswatch.fleet.forwarding import Forwarding
from oopswatch.fleet.role import FleetRole
from oopswatch.fleet.settings import TARGET
from oopswatch.health import Health
from oopswatch.intake import Intake
from oopswatch.retention.pruner import Pruner
from oopswatch.service.watchdog import Probe
from oopswatch.store import Store, StoreError
from oopswatch.store.alerting import outbox
from oopswatch.store.db import probe
from oopswatch.store.queries import bugs
from oopswatch.symbols.background import Annotator
from oopswatch.web.server import ListenError, serve
from oopswatch.web.triage import Triage

OUTBOX_POLL_S = 0.05

log = structlog.get_logger()


class StartError(Exception):
    """The daemon cannot start. The message is for people."""


@dataclass(frozen=True, slots=True)
class App:
    """What lasts as long as the process. A reload gives it other settings."""

    registry: CollectorRegistry
    health: Health
    store: Store
    intake: Intake
    dispatcher: Dispatcher
    periodic: PeriodicAlerts
    pruner: Pruner
    fleet: FleetRole
    url: str
    """Where the web server listens."""

    def apply(self, config: Config) -> None:
        """Take up the rules before the sources, whose first crashes they must judge."""
        policy = Policy(config.webhooks, config.alerts)
        self.store.decide = Forwarding(policy) if config.fleet.forward else policy
        self.intake.apply(config.sources)

    async def work(self, config: Config) -> None:
        """The background work, until cancelled. It can then be run again with other settings."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.dispatcher.run(config.webhooks, _fleet_targets(config)))
            group.create_task(self.fleet.run(config.fleet, config.hub))
            group.create_task(self.periodic.run(config.webhooks, config.alerts))
            group.create_task(self.pruner.run(config.retention))
            for doubt in await asyncio.to_thread(warnings_about, config):
                log.warning("part of the configuration cannot work yet", reason=doubt)

    async def deliver_the_rest(self, config: Config) -> None:
        """Return once no alert is waiting for a configured webhook, and no crash for the fleet."""
        names = {*(webhook.name for webhook in config.webhooks), *_fleet_targets(config)}
        await self.periodic.flush()
        with suppress(StoreError):
            while names.intersection(await self.store.read(outbox.backlogs, "pending")):  # noqa: ASYNC110
                await asyncio.sleep(OUTBOX_POLL_S)
        await self.fleet.announce_stop()

    def probes(self) -> dict[str, Probe]:
        """One for each stage that can hang while the event loop runs on."""
        return {"intake": self.intake.probe, "store": self._probe_store}

    async def _probe_store(self) -> None:
        # An error is an answer. A restart would not mend a full disk, only drop every console.
        with suppress(StoreError):
            await self.store.write(probe.touch)
            await self.store.read(probe.version)


@asynccontextmanager
async def assembled(config: Config) -> AsyncIterator[App]:
    """The parts, with no source started yet."""
    registry, clock = _new_registry(), Clock()
    health = Health(clock)
    async with AsyncExitStack() as stack:
        try:
            store = await Store.open(config.state, registry, metric_labels=config.web.metric_labels)
            stack.push_async_callback(store.close)
            dispatcher = Dispatcher(store, registry)
            spools = config.state / "spool"
            intake = Intake(store, spools, registry, config.spool, enrich=Annotator().annotate)
            pruner = Pruner(store, spools, registry, intake.while_closed)
            fleet = FleetRole(store, registry, dispatcher.metrics, intake.consoles, health)
            parts = (health, store, intake, dispatcher, pruner)
            problems = [part.problems for part in parts]
            triage = Triage(store, fleet.consoles)
            url = await stack.enter_async_context(serve(config.web, registry, problems, triage))
            await store.write_eventually(bugs.set_page_url, config.web.url or url)
        except (StoreError, ListenError) as error:
            raise StartError(str(error)) from error
        periodic = PeriodicAlerts(store, fleet.consoles)
        yield App(registry, health, store, intake, dispatcher, periodic, pruner, fleet, url)


def _fleet_targets(config: Config) -> list[str]:
    return [TARGET] if config.fleet.forward else []


def _new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(namespace="oopswatch", registry=registry)
    return registry
