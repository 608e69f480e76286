"""How each console is doing: the one place where that reaches health, metrics and the log."""

import asyncio
import time
from collections import Counter
from collections.abc import Mapping

import structlog

from oopswatch.console_status import ConsoleStatus, State
from oopswatch.intake.metrics import IntakeMetrics
from oopswatch.sources.base import LostBytes, LostRecords
from oopswatch.sources.settings import SourceSettings

LOSS_LOG_S = 10.0
"""A loss is logged at once. More of the same are summed up this often, not to flood the log."""

PARSER_FAILURE_S = 60.0
"""How long health names a parser that failed, unless it tells a crash first: several scrapes."""

_LOG_LEVELS: dict[State, str] = {"up": "info", "down": "warning", "ended": "info"}

log = structlog.get_logger()


class Health:
    """Keeps what is known of one console."""

    def __init__(
        self,
        name: str,
        address: str,
        labels: Mapping[str, str],
        settings: SourceSettings,
        metrics: IntakeMetrics,
        *,
        discovered: bool,
    ) -> None:
        self.name, self.address, self.labels, self.metrics = name, address, labels, metrics
        self.settings, self.discovered = settings, discovered
        self.host: str | None = None
        self.shared_at: str | None = None
        self.silent = False
        self.quiet_since: float | None = None
        """The event loop's time of the last output, or of coming up. None unless it is up."""
        self._loop = asyncio.get_running_loop()
        self._state: State = "starting"
        self._reason: str | None = None
        self._since = time.time()
        self._last_output: float | None = None
        self._bytes_read = 0
        self._losses: Counter[str] = Counter()
        self._unlogged: dict[str, int] = {}
        self._log_limit = _LogLimit()
        self._changes = 0
        """Of the state, its reason and the losses."""
        self._snapshot: tuple[object, ConsoleStatus] | None = None
        self._parser_failure: tuple[float, str] | None = None
        metrics.sources.labels(self._state).inc()

    @property
    def machine(self) -> str | None:
        """Consoles with the same one have a crash that they share counted once."""
        return self.settings.machine_of(self.host, self.labels)

    @property
    def problem(self) -> str | None:
        """What is wrong, for the health check."""
        if self._state == "down":
            return self._reason
        if self._parser_failure and self._loop.time() < self._parser_failure[0]:
            return self._parser_failure[1]
        return None

    def close(self) -> None:
        """Take the console out of the metrics."""
        self.metrics.sources.labels(self._state).dec()

    def status(self) -> ConsoleStatus:
        """A snapshot. Those of all consoles are asked for each second, so one is used again."""
        facts = (self._changes, self._bytes_read, self.host, self.shared_at, self.silent)
        if self._snapshot is None or self._snapshot[0] != facts:
            self._snapshot = facts, self._take_snapshot()
        return self._snapshot[1]

    def _take_snapshot(self) -> ConsoleStatus:
        return ConsoleStatus(
            name=self.name,
            source=self.address,
            labels=self.labels,
            discovered=self.discovered,
            state=self._state,
            reason=self._reason,
            since=self._since,
            last_output=self._last_output,
            bytes_read=self._bytes_read,
            losses=dict(self._losses),
            silent=self.silent,
        )

    def set_state(self, state: State, reason: str | None = None) -> None:
        """Record a state; telling the same one again does nothing."""
        if (state, reason) == (self._state, self._reason):
            return
        if state != self._state:
            self.metrics.sources.labels(self._state).dec()
            self.metrics.sources.labels(state).inc()
            self._since = time.time()
            self.silent, self.quiet_since = False, self._loop.time() if state == "up" else None
        self._state, self._reason = state, reason
        self._changes += 1
        quiet = self.discovered and state != "down"
        level = "debug" if quiet or not self._log_limit.allows() else _LOG_LEVELS.get(state, "info")
        details = {"reason": reason} if reason else {}
        getattr(log, level)(f"source {state}", source=self.name, **details)

    def count_read(self, count: int) -> None:
        """Record output."""
        self._last_output = time.time()
        self._bytes_read += count
        self.metrics.read_bytes.total += count
        if self.quiet_since is not None:
            self.silent, self.quiet_since = False, self._loop.time()

    def lost_bytes(self, reason: LostBytes, count: int) -> None:
        """Count and log a loss."""
        self.metrics.lost_bytes.labels(reason).inc(count)
        self._lose(reason, count, "bytes")

    def lost_records(self, reason: LostRecords, count: int = 1) -> None:
        """Count and log a loss whose size in bytes is unknown."""
        self.metrics.lost_records.labels(reason).inc(count)
        self._lose(reason, count, "records")

    def parser_failed(self, error: Exception, skipped: int) -> None:
        """Count the loss, and name it in health for a while."""
        self.lost_bytes("parser_error", skipped)
        total = self._losses["parser_error"]
        problem = f"The parser failed ({type(error).__name__}), and {total} bytes were skipped"
        self._parser_failure = self._loop.time() + PARSER_FAILURE_S, problem

    def parser_works(self) -> None:
        """Note that the parser has told a crash."""
        self._parser_failure = None

    def _lose(self, reason: str, count: int, unit: str) -> None:
        self._losses[reason] += count
        self._changes += 1
        logged_lately = reason in self._unlogged
        self._unlogged[reason] = self._unlogged.get(reason, 0) + count
        if not logged_lately:
            self._log_loss(reason, unit)

    def _log_loss(self, reason: str, unit: str) -> None:
        if count := self._unlogged.pop(reason):
            log.warning("console output lost", source=self.name, reason=reason, **{unit: count})
            self._unlogged[reason] = 0
            self._loop.call_later(LOSS_LOG_S, self._log_loss, reason, unit)


class _LogLimit:
    """Keeps a source that connects and is dropped, over and over, from filling the log."""

    LINES = 6
    WINDOW_S = 300.0

    def __init__(self) -> None:
        self._until, self._lines = 0.0, 0

    def allows(self) -> bool:
        if (now := time.monotonic()) >= self._until:
            self._until, self._lines = now + self.WINDOW_S, 0
        self._lines += 1
        return self._lines <= self.LINES
