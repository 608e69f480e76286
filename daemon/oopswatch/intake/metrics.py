"""Intake's Prometheus metrics. No label names a console: there may be thousands."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from oopswatch.consoles.status import STATES
from oopswatch.sources.base import LostBytes, LostRecords

_PARSER_LIMITS = ("line_length", "report_lines", "open_dumps", "hosts")
_LATENCY_BUCKETS_S = (0.05, 0.1, 0.25, 0.3, 0.4, 0.5, 1, 2, 2.5, 3, 5, 10, 30, 60)
"""Close together above 0.25 s and 2 s, when reports with and without an end marker are due."""


class IntakeMetrics(Collector):
    """The metrics, with every known series at zero."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, label: str, values: tuple[str, ...]) -> Counter:
            metric = Counter(name, meaning, [label], registry=registry)
            for value in values:
                metric.labels(value)
            return metric

        self.read_bytes = 0
        """A plain number, as a `Counter` takes a lock, and this grows 10,000 times a second."""
        self.lost_bytes = counter(
            "oopswatch_lost_bytes_total",
            "Console output that was not parsed or not kept.",
            "reason",
            get_args(LostBytes),
        )
        self.lost_records = counter(
            "oopswatch_lost_records_total",
            "Losses that are counted in things other than bytes.",
            "reason",
            get_args(LostRecords),
        )
        self.parser_limits = counter(
            "oopswatch_parser_limits_total",
            "Times that a limit of the parser cut something.",
            "limit",
            _PARSER_LIMITS,
        )
        self.replays_dropped = Counter(
            "oopswatch_replays_dropped_total",
            "Reports that were not counted because they repeat earlier output, as dmesg does.",
            registry=registry,
        )
        self.detection_latency = Histogram(
            "oopswatch_detection_latency_seconds",
            "Time from reading a crash's last line to having the crash on the disk.",
            buckets=_LATENCY_BUCKETS_S,
            registry=registry,
        )
        self.sources = Gauge(
            "oopswatch_sources",
            "Sources, and the consoles that they found, in each state.",
            ["state"],
            registry=registry,
        )
        for state in STATES:
            self.sources.labels(state)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        read = "oopswatch_read_bytes_total"
        yield CounterMetricFamily(read, "Console output read.", self.read_bytes)
