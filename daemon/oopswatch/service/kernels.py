"""Records which kernel each console is running, and for how long: the hours behind crash rates."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from oopswatch.consoles.status import ConsoleStatus
from oopswatch.runtime.clock import Clock
from oopswatch.store import KernelRun, Store, StoreError, kernel_runs

SAMPLE_S = 2.0
"""How often the consoles are looked at. A test guest may run for only a few seconds."""

SAVE_S = 60.0
"""How often a run that goes on is saved again. One that begins or ends is saved at once."""

MAX_SAMPLE_GAP_S = 60.0
"""A longer gap means that the daemon stood still or the clock was set. It does not count."""

RUNS_PER_WRITE = 25
"""Few, so that no crash waits long behind them."""

LAST_WRITE_S = 0.5

MAX_KERNEL_SERIES = 50
"""The commonest kernels have a series each. The rest are counted as `other`."""


class RunningKernels(Collector):
    """Samples the consoles that are up, are not silent and have a known kernel."""

    def __init__(
        self,
        store: Store,
        registry: CollectorRegistry,
        consoles: Callable[[], Sequence[ConsoleStatus]],
        clock: Clock,
    ) -> None:
        self._store, self._consoles, self._clock = store, consoles, clock
        self._sampled_at = clock.now()
        self._running: dict[tuple[str, str], tuple[ConsoleStatus, float]] = {}
        """By source and kernel: the status, and the time up to which the run is saved."""
        self._unsaved: list[KernelRun] = []
        registry.register(self)

    async def run(self) -> None:
        """Sample and save until cancelled."""
        try:
            while True:
                await self._clock.sleep(SAMPLE_S)
                self._sample()
                await self._save()
        finally:
            self._end_all()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._save(), LAST_WRITE_S)

    def collect(self) -> Iterator[Metric]:
        counts = Counter(kernel for _, kernel in list(self._running))
        shown = Counter(dict(counts.most_common(MAX_KERNEL_SERIES)))
        shown["other"] += counts.total() - shown.total()
        gauge = GaugeMetricFamily(
            "oopswatch_running_kernels", "Consoles that are up, by kernel.", labels=["kernel"]
        )
        for kernel, count in shown.items():
            gauge.add_metric([kernel], count)
        yield gauge

    def _sample(self) -> None:
        now = self._clock.now()
        if not 0 <= now - self._sampled_at <= MAX_SAMPLE_GAP_S:
            self._end_all()
            self._sampled_at = now
        running = {}
        for console in self._consoles():
            if console.kernel and console.condition == "up" and not console.finder:
                key = console.source, console.kernel
                is_new = key not in self._running
                _, saved_to = self._running.pop(key, (console, self._sampled_at))
                if is_new or now - saved_to >= SAVE_S:
                    self._unsaved.append(_run(console, saved_to, now))
                    saved_to = now
                running[key] = console, saved_to
        self._end_all()
        self._running, self._sampled_at = running, now

    def _end_all(self) -> None:
        """End the runs in `_running` at the latest sample."""
        for console, saved_to in self._running.values():
            self._unsaved.append(_run(console, saved_to, self._sampled_at))
        self._running = {}

    async def _save(self) -> None:
        while runs := self._unsaved[:RUNS_PER_WRITE]:
            with suppress(StoreError):  # Hours are not worth holding in memory through an outage.
                await kernel_runs.record(self._store, runs)
            del self._unsaved[:RUNS_PER_WRITE]


def _run(console: ConsoleStatus, started: float, ended: float) -> KernelRun:
    kernel = console.kernel or ""
    return KernelRun(console.name, kernel, started, ended, console.labels, console.machine)
