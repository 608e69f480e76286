"""Metrics of the outbox and of deliveries."""

from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from oopswatch.alerts.outcome import AttemptResult
from oopswatch.store import Store, StoreError, outbox


class AlertMetrics(Collector):
    """Counts each attempt as it ends, and reads the outbox's gauges at each scrape."""

    def __init__(self, registry: CollectorRegistry, store: Store) -> None:
        self._store = store
        self._targets: Sequence[str] = ()
        self._deliveries = Counter(
            "oopswatch_deliveries_total",
            "Attempts to deliver an alert, by how they ended.",
            ["target", "outcome"],
            registry=registry,
        )
        registry.register(self)

    def expect(self, targets: Sequence[str]) -> None:
        """Start these targets' series at zero."""
        self._targets = targets
        for target in targets:
            for verdict in AttemptResult:
                self._deliveries.labels(target, verdict)

    def count(self, target: str, verdict: AttemptResult) -> None:
        """Count one attempt."""
        self._deliveries.labels(target, verdict).inc()

    def collect(self) -> Iterator[Metric]:
        """The gauges that come from the database; none while it cannot be read."""
        try:
            pending = self._store.backlogs("pending")
            held = self._store.backlogs("held")
            refused = self._store.backlogs("refused", "unknown")
        except StoreError:
            return
        depth = _gauge("oopswatch_outbox_pending", "Alerts waiting to be delivered.")
        kept = _gauge("oopswatch_outbox_refused", "Alerts that only a person can send again.")
        oldest = _gauge(
            "oopswatch_outbox_oldest_timestamp_seconds",
            "When the oldest waiting alert was raised; 0 if none is waiting.",
        )
        for target in sorted({*self._targets, *pending, *held, *refused}):
            waiting = pending.get(target, outbox.Backlog())
            depth.add_metric([target], waiting.alerts + held.get(target, outbox.Backlog()).alerts)
            oldest.add_metric([target], waiting.oldest_raised_at)
            kept.add_metric([target], refused.get(target, outbox.Backlog()).alerts)
        yield from (depth, oldest, kept)


def _gauge(name: str, documentation: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(name, documentation, labels=["target"])
