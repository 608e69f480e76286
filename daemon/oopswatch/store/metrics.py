"""Metrics of crashes and bugs."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from oopswatch.kernel import KINDS, Crash
from oopswatch.store.db.codec import storable
from oopswatch.store.errors import StoreError
from oopswatch.store.records import BugState

MAX_LABEL_SETS = 200
"""Combinations of console labels with series of their own; each can have one for every kind."""

OVERFLOW = "other"


class StoreMetrics(Collector):
    """Counts crashes as they are committed, and bugs when scraped."""

    def __init__(
        self,
        registry: CollectorRegistry,
        count_bugs: Callable[[], Mapping[BugState, int]],
        console_labels: Sequence[str],
    ) -> None:
        self._count_bugs = count_bugs
        self._console_labels = console_labels
        self._label_sets: set[tuple[str, ...]] = set()
        self._crashes = Counter(
            "oopswatch_crashes_total",
            "Crashes stored, repeats of known bugs included.",
            ["kind", "severity", *console_labels],
            registry=registry,
        )
        for kind, severity in KINDS.items():
            self._crashes.labels(kind, severity, *("" for _ in console_labels))
        self.failed_writes = Counter(
            "oopswatch_store_failed_writes_total",
            "Writes to the database that failed.",
            registry=registry,
        )
        self.ungrouped = Counter(
            "oopswatch_ungrouped_crashes_total",
            "Crashes that would have started a bug, but for the limit on bugs.",
            registry=registry,
        )
        self.rekeyed = Counter(
            "oopswatch_rekeyed_bugs_total",
            "Known bugs that a new release, or new rules, title differently.",
            registry=registry,
        )
        self.damaged = Gauge(
            "oopswatch_damaged_databases",
            "Damaged databases that were set aside, and are still in the state folder.",
            registry=registry,
        )
        registry.register(self)

    def count(self, crash: Crash) -> None:
        """Count a crash that was not known before."""
        labels = {"kernel": crash.kernel or "", **crash.labels}
        values = tuple(storable(labels.get(name, "")) for name in self._console_labels)
        if len(self._label_sets) < MAX_LABEL_SETS:
            self._label_sets.add(values)
        elif values not in self._label_sets:
            values = (OVERFLOW,) * len(values)
        kind = crash.kind if crash.kind in KINDS else OVERFLOW
        self._crashes.labels(kind, crash.severity, *values).inc()

    def collect(self) -> Iterator[Metric]:
        """The gauges that come from the database; none while it cannot be read."""
        try:
            counts = self._count_bugs()
        except StoreError:
            return
        bugs = GaugeMetricFamily("oopswatch_bugs", "Bugs in the store.", labels=["state"])
        for state, count in counts.items():
            bugs.add_metric([state], count)
        yield bugs
