"""What is wrong with the daemon now: each problem is logged, and listed by /healthz."""

import structlog

from oopswatch.runtime.clock import Clock

LOG_AGAIN_S = 300.0
"""How long a reason stays out of the log once logged, so that a flapping part cannot fill it."""

MAX_REASONS_LOGGED = 6
"""How many different reasons one problem may log in that time."""

log = structlog.get_logger()


class Health:
    """The problems that are set now. It may be used from any thread."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self._current: dict[Problem, str] = {}

    def problems(self) -> list[str]:
        """A sentence for each problem, oldest first."""
        return list(self._current.copy().values())


class Problem:
    """One thing that can go wrong, such as a webhook that fails. It starts clear."""

    def __init__(
        self, health: Health, subject: str, *, failed: str, recovered: str, **fields: object
    ) -> None:
        """`subject` leads the sentence in /healthz. The rest are the log's events and fields."""
        self.reason: str | None = None
        self._health, self._subject = health, subject
        self._failed, self._recovered, self._fields = failed, recovered, fields
        self._logged_at: dict[str, float] = {}
        self._is_logged = False

    def set(self, reason: str) -> None:
        """Show the problem in health, and log it unless this reason was logged lately."""
        if reason == self.reason:
            return
        self.reason = reason
        self._health._current[self] = f"{self._subject}: {reason}"
        now = self._health.clock.monotonic()
        recent = {old: at for old, at in self._logged_at.items() if now - at < LOG_AGAIN_S}
        if reason not in recent and len(recent) < MAX_REASONS_LOGGED:
            self._logged_at, self._is_logged = recent | {reason: now}, True
            log.warning(self._failed, **self._fields, reason=reason)

    def clear(self) -> None:
        """Take the problem out of health, and log the recovery if the failure was logged."""
        if self._is_logged:
            log.info(self._recovered, **self._fields)
        self.discard()

    def discard(self) -> None:
        """Take the problem out of health without a word, because its part was removed."""
        self.reason, self._is_logged = None, False
        self._health._current.pop(self, None)
