"""Metrics of an edge or a hub. A daemon that is neither has none of them."""

from collections.abc import Iterator
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from oopswatch.alerts.metrics import AlertMetrics
from oopswatch.alerts.outcome import AttemptResult
from oopswatch.consoles.status import STATES
from oopswatch.fleet.hub.registry import EdgeRegistry
from oopswatch.fleet.settings import TARGET

Outcome = Literal["stored", "repeated", "malformed", "expired"]


class FleetMetrics(Collector):
    """The fleet's series. No label names an edge, as there may be thousands."""

    def __init__(
        self, registry: CollectorRegistry, alerts: AlertMetrics, edges: EdgeRegistry
    ) -> None:
        self._alerts, self._edges = alerts, edges
        self.role: Literal["edge", "hub"] | None = None
        self.connected = Gauge(
            "oopswatch_fleet_connected", "1 while the fleet's stream can be used.", registry=None
        )
        self.shortened = Counter(
            "oopswatch_fleet_shortened_total",
            "Crashes that were shortened to fit a message.",
            registry=None,
        )
        self.pending = Gauge(
            "oopswatch_fleet_pending_messages",
            "Messages in the stream that this hub has yet to take in.",
            registry=None,
        )
        self._messages = Counter(
            "oopswatch_fleet_messages_total",
            "Messages from edges, by what became of them.",
            ["outcome"],
            registry=None,
        )
        for outcome in get_args(Outcome):
            self._messages.labels(outcome)
        registry.register(self)

    def count_delivery(self, verdict: AttemptResult) -> None:
        """Count an edge's attempt to publish a crash, as a webhook's would be."""
        self._alerts.count(TARGET, verdict)

    def count_messages(self, outcome: Outcome, count: int = 1) -> None:
        """Count messages that a hub received, by what became of them."""
        self._messages.labels(outcome).inc(count)

    def collect(self) -> Iterator[Metric]:
        """The series of this daemon's role."""
        if self.role:
            yield from self.connected.collect()
        if self.role == "edge":
            yield from self.shortened.collect()
        if self.role == "hub":
            yield from self.pending.collect()
            yield from self._messages.collect()
            yield CounterMetricFamily(
                "oopswatch_fleet_unlisted_total",
                "Heartbeats whose edge, or some of whose consoles, could not be listed.",
                self._edges.cut_heartbeats,
            )
            for name, counts in zip(("edges", "consoles"), self._edges.counts(), strict=True):
                meaning = f"The fleet's {name} in each state."
                gauge = GaugeMetricFamily(f"oopswatch_fleet_{name}", meaning, labels=["state"])
                for state in STATES:
                    gauge.add_metric([state], counts[state])
                yield gauge
