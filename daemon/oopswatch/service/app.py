"""The parts of the daemon, and how they are joined."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from oopswatch.alerts.dispatcher import Dispatcher
from oopswatch.alerts.metrics import AlertMetrics
from oopswatch.alerts.policy import Policy
from oopswatch.config import Config, warnings_about
from oopswatch.consoles import snapshot
from oopswatch.fleet.edge.policy import forward_boot, forward_crash
from oopswatch.fleet.role import FleetRole
from oopswatch.fleet.settings import TARGET
from oopswatch.intake import Intake
from oopswatch.retention.pruner import Pruner
from oopswatch.runtime.clock import Clock
from oopswatch.runtime.health import Health
from oopswatch.service.fixes import follow_tree
from oopswatch.service.kernels import RunningKernels
from oopswatch.service.source_lines import SourceLines
from oopswatch.service.watchdog import Probe
from oopswatch.store import (
    DEFAULT_PARSER,
    Alert,
    CommitResult,
    History,
    ParserSetup,
    Store,
    StoreError,
    bugs,
    maintain,
    outbox,
)
from oopswatch.symbols.background import Annotator
from oopswatch.web.backend import Backend
from oopswatch.web.server import ListenError, serve

OUTBOX_POLL_S = 0.05

log = structlog.get_logger()


class StartError(Exception):
    """The daemon cannot start. The message is for people."""


class _AlertRules:
    """The alert policy of the latest configuration. The store keeps this object for good."""

    def __init__(self, config: Config) -> None:
        self.apply(config)

    def apply(self, config: Config) -> None:
        self.policy = Policy(config.targets, config.alerts)
        self._forwards = bool(config.fleet.forward)

    def announce(self, result: CommitResult, history: History) -> Iterable[Alert]:
        return self.policy(result, history)

    def forward(self, result: CommitResult, history: History) -> Iterable[Alert]:
        return forward_crash(result, history) if self._forwards else ()


@dataclass(frozen=True, slots=True)
class App:
    """The daemon's parts. They last as long as the process; a reload changes their settings."""

    registry: CollectorRegistry
    clock: Clock
    health: Health
    rules: _AlertRules
    store: Store
    intake: Intake
    dispatcher: Dispatcher
    pruner: Pruner
    fleet: FleetRole
    kernels: RunningKernels
    source_lines: SourceLines
    url: str
    """Where the web server listens."""

    def apply(self, config: Config, parser: ParserSetup) -> None:
        """Apply a configuration: the rules first, as they must judge the sources' crashes."""
        self.rules.apply(config)
        self.dispatcher.apply(self.rules.policy, _fleet_targets(config))
        self.store.boot_policy = forward_boot if config.fleet.forward else None
        self.store.use_parser(parser)
        self.intake.use_parser(parser)
        self.intake.apply(config.sources)
        self.source_lines.config = config

    async def run_permanent_jobs(self, config: Config) -> None:
        """The background work that no reload interrupts, until cancelled."""
        store, page_url = self.store, config.web.url or self.url
        async with asyncio.TaskGroup() as group:
            group.create_task(maintain(store))
            group.create_task(self.dispatcher.run())
            group.create_task(self.kernels.run())
            if config.tree:
                group.create_task(follow_tree(config.tree, store))
            group.create_task(self.source_lines.run())
            group.create_task(snapshot.keep_current(store.folder, self.fleet.consoles, self.clock))
            with suppress(StoreError):
                await store.retrying(lambda: bugs.set_page_url(store, page_url))

    async def run_reloadable_jobs(self, config: Config) -> None:
        """The background work that each reload cancels, and starts again with new settings."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self.fleet.run(config.fleet, config.hub))
            group.create_task(self.pruner.run(config.retention))
            for warning in await asyncio.to_thread(warnings_about, config):
                log.warning("part of the configuration cannot work yet", reason=warning)

    async def wait_for_outbox(self, config: Config) -> None:
        """Return once no alert is waiting for a configured target, and no crash for the fleet."""
        names = {*(target.name for target in config.targets), *_fleet_targets(config)}
        await self.dispatcher.flush()
        with suppress(StoreError):
            while names.intersection(await outbox.backlogs(self.store, "pending")):
                await self.clock.sleep(OUTBOX_POLL_S)

    def probes(self) -> dict[str, Probe]:
        """The watchdog's checks of the threads that can hang while the event loop runs on.

        An error is an answer. A restart would not fix a full disk, only drop every console.
        """
        return {"intake": self.intake.probe, "store": self.store.probe}


@asynccontextmanager
async def open_app(config: Config, parser: ParserSetup = DEFAULT_PARSER) -> AsyncIterator[App]:
    """The parts, with no source started yet."""
    registry, clock = _new_registry(), Clock()
    health, rules = Health(clock), _AlertRules(config)
    async with AsyncExitStack() as stack:
        try:
            store = await Store.open(
                config.state,
                registry,
                [rules.announce, rules.forward],
                clock=clock,
                health=health,
                parser=parser,
                metric_labels=config.web.metric_labels,
            )
            stack.push_async_callback(store.close)
            alert_metrics = AlertMetrics(registry, store)
            spools = config.state / "spool"
            annotator = Annotator()
            source_lines = SourceLines(store, annotator, config)
            intake = Intake(store, spools, registry, health, config.spool, annotator.annotate)
            pruner = Pruner(store, spools, registry, intake.while_closed, health)
            fleet = FleetRole(
                store, registry, alert_metrics, intake.consoles, health, annotator.annotate
            )
            backend = Backend(
                store, fleet.consoles, health.problems, clock, config.tree, source_lines.view
            )
            url = await stack.enter_async_context(serve(config.web, registry, backend))
        except (StoreError, ListenError) as error:
            raise StartError(str(error)) from error
        dispatcher = Dispatcher(store, alert_metrics, fleet.consoles, config.tree)
        kernels = RunningKernels(store, registry, fleet.consoles, clock)
        yield App(
            registry,
            clock,
            health,
            rules,
            store,
            intake,
            dispatcher,
            pruner,
            fleet,
            kernels,
            source_lines,
            url,
        )


def _fleet_targets(config: Config) -> list[str]:
    return [TARGET] if config.fleet.forward else []


def _new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(namespace="oopswatch", registry=registry)
    return registry
