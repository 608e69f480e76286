"""A daemon's role in a fleet: an edge, a hub, or none."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry

from oopswatch.alerts.metrics import AlertMetrics
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.fleet.address import ClusterAddress
from oopswatch.fleet.hub.registry import EdgeRegistry
from oopswatch.fleet.metrics import FleetMetrics
from oopswatch.fleet.settings import TARGET, FleetSettings, HubSource
from oopswatch.fleet.status import ConnectionStatus
from oopswatch.kernel import Crash
from oopswatch.runtime.health import Health
from oopswatch.runtime.tasks import in_background
from oopswatch.store import Store, StoreError, targets

if TYPE_CHECKING:
    from oopswatch.fleet.edge.forwarder import Forwarder


class FleetRole:
    """Runs the configured role. It lasts as long as the process, so a reload forgets no edge."""

    def __init__(
        self,
        store: Store,
        registry: CollectorRegistry,
        alert_metrics: AlertMetrics,
        own_consoles: Callable[[], Sequence[ConsoleStatus]],
        health: Health,
        annotate: Callable[[Crash, HubSource], Awaitable[Crash]] | None = None,
    ) -> None:
        self._annotate = annotate
        self._store, self._own_consoles, self._health = store, own_consoles, health
        self._started = health.clock.now()
        """A hub tells a reinstalled edge from a namesake by it."""
        self._edges = EdgeRegistry(health)
        self._status = ConnectionStatus("", health)
        self._source: HubSource | None = None
        self._forwarder: Forwarder | None = None
        self._metrics = FleetMetrics(registry, alert_metrics, self._edges)
        self._metrics.connected.set_function(lambda: self._status.console.state == "up")

    async def run(self, settings: FleetSettings, source: HubSource | None) -> None:
        """Run the role until cancelled. It can then be run again, with other settings."""
        self._source, self._forwarder = source, None
        self._metrics.role = "hub" if source else "edge" if settings.forward else None
        if not source:
            self._edges.reset(())
        url = source.source if source else settings.forward
        address = ClusterAddress.parse(url.get_secret_value()) if url else None
        if self._status.console.source != (shown := str(address or "")):
            self._status.problem.discard()
            self._status = ConnectionStatus(shown, self._health)
        if address:
            await self._work(address, settings)

    async def announce_stop(self) -> None:
        """On an edge, tell the hub that the silence to come is no failure."""
        if self._forwarder and self._status.console.state != "down":
            await self._forwarder.announce_stop()

    def consoles(self) -> Sequence[ConsoleStatus]:
        """The daemon's own consoles; on a hub, also its NATS source, the edges and theirs."""
        if not self._source:
            return self._own_consoles()
        source, nats = self._source, self._status.console
        nats = replace(nats, name=source.name or nats.name, labels=source.labels)
        return [*self._own_consoles(), nats, *self._edges.statuses()]

    async def _work(self, address: ClusterAddress, settings: FleetSettings) -> None:
        # These need the optional `nats` extra.
        from oopswatch.fleet.connection import NatsConnection
        from oopswatch.fleet.edge.forwarder import Forwarder
        from oopswatch.fleet.hub.reader import HubReader

        store, status, metrics, clock = self._store, self._status, self._metrics, self._health.clock
        connection = NatsConnection(address, settings, status, clock)
        if source := self._source:
            annotate = self._annotate
            locate = (lambda crash: annotate(crash, source)) if annotate else None
            reader = HubReader(store, settings, self._edges, status, metrics, locate)
            await connection.run(reader.work)
        else:
            self._forwarder = Forwarder(
                store, settings, self._own_consoles, status, metrics, self._started
            )
            async with in_background(self._record_problems()):
                await connection.run(self._forwarder.work)

    async def _record_problems(self) -> None:
        """Let the list of deliveries say why an edge's crashes wait."""
        store, status = self._store, self._status
        while True:
            status.changed.clear()
            with suppress(StoreError):
                await targets.note_problem(store, TARGET, "fleet", status.problem.reason)
            await status.changed.wait()
