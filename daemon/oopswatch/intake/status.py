"""Tracks how a console is doing, and shows that in health, metrics and the log."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import get_args

import structlog

from oopswatch.consoles.status import HOST_MARK, ConsoleStatus, State
from oopswatch.intake.metrics import IntakeMetrics
from oopswatch.runtime.health import Health, Problem
from oopswatch.runtime.tasks import Tasks
from oopswatch.sources.base import LostBytes, LostRecords
from oopswatch.sources.settings import SourceSettings

LOSS_LOG_S = 10.0
"""A loss is logged at once. More of the same are summed up this often, not to flood the log."""

PARSER_FAILURE_S = 60.0
"""How long health names a parser that failed, unless it emits a crash first: several scrapes."""

log = structlog.get_logger()


class StatusTracker:
    """One console's state, output counts, losses and kernel, from which its status is made."""

    def __init__(
        self,
        name: str,
        address: str,
        labels: Mapping[str, str],
        settings: SourceSettings,
        *,
        discovered: bool,
        metrics: IntakeMetrics,
        health: Health,
        tasks: Tasks,
    ) -> None:
        self.name, self.address, self.labels, self.settings = name, address, labels, settings
        self.discovered, self.metrics = discovered, metrics
        self.clock, self._tasks = health.clock, tasks
        self.host: str | None = None
        self.hosts: Mapping[str, str | None] = {}
        """The hosts that its text names, and their kernels."""
        self.caution: str | None = None
        self.kernel = labels.get("kernel")
        self.finder = self.silent = False
        self.has_backlog: Callable[[], bool] = bool
        self.last_output: float | None = None
        self.state: State = "starting"
        self._reason: str | None = None
        self._since, self.changed_at = self.clock.now(), self.clock.monotonic()
        self._bytes_read = 0
        self._losses: Counter[str] = Counter()
        self._unlogged: Counter[str] = Counter()
        """Has a key for each kind of loss that was logged lately."""
        self._down = Problem(health, name, failed="source down", recovered="source up", source=name)
        self._parser_failure = Problem(
            health, name, failed="output skipped", recovered="the parser works again", source=name
        )
        self._snapshot: tuple[object, ConsoleStatus] | None = None
        metrics.sources.labels(self.state).inc()

    @property
    def machine(self) -> str | None:
        """The machine that it belongs to. A crash seen on two of its consoles is counted once."""
        return self.settings.machine_of(self.host, self.labels)

    def close(self) -> None:
        """Take the console out of the metrics and health, and log its last losses."""
        self.metrics.sources.labels(self.state).dec()
        self._down.discard()
        self._parser_failure.discard()
        for reason in +self._unlogged:
            self._log_loss(reason)

    def snapshot(self) -> ConsoleStatus:
        """The status now. All consoles are asked each second, so an unchanged one is reused."""
        reason = self._reason or self.caution
        facts = (self.state, reason, self._since, self.last_output, self._bytes_read)
        behind = self.has_backlog()
        key = (
            facts,
            behind,
            self._losses.total(),
            self.silent,
            self.host,
            self.finder,
            self.kernel,
        )
        if self._snapshot is None or self._snapshot[0] != key:
            status = ConsoleStatus(
                name=self.name,
                source=self.address,
                labels=self.labels,
                state=self.state,
                silent=self.silent,
                behind=behind,
                reason=reason,
                since=self._since,
                last_output=self.last_output,
                bytes_read=self._bytes_read,
                losses=dict(self._losses),
                machine=self.machine,
                finder=self.finder,
                kernel=None if self.finder else self.kernel,
            )
            self._snapshot = key, status
        return self._snapshot[1]

    def listed(self) -> list[ConsoleStatus]:
        """Its status, and one for each host while it is up and has several, as syslog does."""
        own = self.snapshot()
        if self.host or len(self.hosts) < 2 or own.state != "up":
            return [own]
        hosts = (
            replace(
                own,
                name=f"{own.name}/{host}",
                source=f"{own.source}{HOST_MARK}{host}",
                machine=self.settings.machine_of(host, self.labels),
                kernel=kernel,
                losses={},
            )
            for host, kernel in self.hosts.items()
        )
        return [replace(own, kernel=None), *hosts]

    def set_state(self, state: State, reason: str | None = None) -> None:
        """Record a state, and log it if it is a change."""
        if (state, reason) == (self.state, self._reason):
            return
        previous, self.state, self._reason = self.state, state, reason
        if state != previous:
            self.metrics.sources.labels(previous).dec()
            self.metrics.sources.labels(state).inc()
            self._since, self.changed_at = self.clock.now(), self.clock.monotonic()
            self.silent = False
        if state == "down":
            self._down.set(reason or "Down")
        elif (previous, state) == ("down", "up"):
            self._down.clear()
        else:
            self._down.discard()
            details = {"reason": reason} if reason else {}
            write = log.debug if self.discovered else log.info
            write(f"source {state}", source=self.name, **details)

    def count_read(self, size: int) -> None:
        """Record output."""
        self.last_output, self.silent = self.clock.now(), False
        self._bytes_read += size
        self.metrics.read_bytes += size

    def lost(self, reason: LostBytes | LostRecords, count: int = 1) -> None:
        """Count and log a loss, in bytes or records as the reason says."""
        is_bytes = reason in get_args(LostBytes)
        counter = self.metrics.lost_bytes if is_bytes else self.metrics.lost_records
        counter.labels(reason).inc(count)
        was_logged = reason in self._unlogged
        self._losses[reason] += count
        self._unlogged[reason] += count
        if not was_logged:
            self._log_loss(reason)
            self._tasks.start(self._log_further_losses(reason))

    def parser_failed(self, error: Exception, skipped: int) -> None:
        """Count the bytes that a failure of the parser cost, and name it in health for a while."""
        self.lost("parser_error", skipped)
        if self._parser_failure.reason is None:
            self._tasks.start(self._expire_parser_failure())
        total = self._losses["parser_error"]
        self._parser_failure.set(
            f"The parser failed ({type(error).__name__}), and {total} bytes were skipped"
        )

    def parser_works(self) -> None:
        """Note that the parser has emitted a crash."""
        self._parser_failure.clear()

    async def _expire_parser_failure(self) -> None:
        reason = None
        while reason != self._parser_failure.reason:  # Each failure changes the count in it.
            reason = self._parser_failure.reason
            await self.clock.sleep(PARSER_FAILURE_S)
        self._parser_failure.discard()

    async def _log_further_losses(self, reason: str) -> None:
        await self.clock.sleep(LOSS_LOG_S)
        while self._unlogged[reason]:
            self._log_loss(reason)
            await self.clock.sleep(LOSS_LOG_S)
        del self._unlogged[reason]

    def _log_loss(self, reason: str) -> None:
        amount = {"bytes" if reason in get_args(LostBytes) else "records": self._unlogged[reason]}
        log.warning("console output lost", source=self.name, reason=reason, **amount)
        self._unlogged[reason] = 0
