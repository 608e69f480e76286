"""A daemon's part in a fleet: an edge, a hub, or none."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry

from oopswatch.alerts.metrics import AlertMetrics
from oopswatch.fleet.address import Address
from oopswatch.fleet.edges import Edges
from oopswatch.fleet.messages import ConsoleState
from oopswatch.fleet.metrics import FleetMetrics
from oopswatch.fleet.settings import FleetSettings, HubSource
from oopswatch.fleet.status import ConnectionStatus
from oopswatch.store import Store
from oopswatch.store.consoles import snapshot

if TYPE_CHECKING:
    from oopswatch.fleet.edge import Edge


class FleetRole:
    """Lasts as long as the process, so a reload makes a hub forget nothing."""

    def __init__(
        self,
        store: Store,
        registry: CollectorRegistry,
        alert_metrics: AlertMetrics,
        own_consoles: Callable[[], Sequence[snapshot.Status]],
    ) -> None:
        self._store, self._own_consoles = store, own_consoles
        self._edges = Edges()
        self._standing = ConnectionStatus("")
        self._source: HubSource | None = None
        self._edge: Edge | None = None
        self._metrics = FleetMetrics(registry, alert_metrics, self._edges)
        self._metrics.connected.set_function(lambda: self._standing.state == "up")

    async def run(self, settings: FleetSettings, source: HubSource | None) -> None:
        """Play the role until cancelled. It can then be run again, with other settings."""
        self._source, self._edge = source, None
        self._metrics.role = "hub" if source else "edge" if settings.forward else None
        if not source:
            self._edges.listen_anew(())
        url = source.source if source else settings.forward
        if url is None:
            self._standing = ConnectionStatus("")
            return
        from oopswatch.fleet.connection import Link
        from oopswatch.fleet.edge import Edge
        from oopswatch.fleet.hub import Hub

        address = Address.parse(url.get_secret_value())
        if self._standing.url != str(address):
            self._standing = ConnectionStatus(str(address))
        link, shared = Link(address, settings, self._standing), (self._standing, self._metrics)
        if source:
            await link.run(Hub(self._store, settings, self._edges, *shared).work)
        else:
            self._edge = Edge(self._store, settings, self._own_consoles, *shared)
            await link.run(self._edge.work)

    async def announce_stop(self) -> None:
        """Have an edge tell its hub that the silence to come is no failure."""
        if self._edge:
            await self._edge.announce_stop()

    def consoles(self) -> Sequence[snapshot.Status]:
        """The daemon's own; on a hub, also its NATS source, the edges and their consoles."""
        if not self._source:
            return self._own_consoles()
        return [*self._own_consoles(), self._status_of(self._source), *self._edges.statuses()]

    def problems(self) -> list[str]:
        """What is wrong, for the health check. An edge's consoles are its own to report."""
        standing = self._standing
        own = [f"{standing.url}: {standing.reason}"] if standing.reason else []
        return [*own, *(f"{edge.name}: {edge.reason}" for edge in self._edges.silent())]

    def _status_of(self, source: HubSource) -> ConsoleState:
        standing = self._standing
        return ConsoleState(
            name=source.name or standing.url,
            source=standing.url,
            labels=source.labels,
            state=standing.state,
            reason=standing.reason,
            since=standing.since,
            last_output=None,
            bytes_read=0,
            losses={},
            silent=False,
        )
