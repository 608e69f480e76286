"""The state of the connection to NATS, for health, metrics and the list of consoles."""

import structlog

from oopswatch.consoles.status import State
from oopswatch.runtime.health import Health, Problem

log = structlog.get_logger()


class ConnectionStatus:
    """The connection is `up` while work gets done, which takes JetStream as well as a socket."""

    def __init__(self, url: str, health: Health) -> None:
        self.url = url
        self.state: State = "starting"
        self._clock = health.clock
        self.since = self._clock.now()
        self.problem = Problem(
            health,
            url,
            failed="cannot use NATS; will keep trying",
            recovered="fleet connected",
            url=url,
        )

    def succeeded(self) -> None:
        """Record that work got done."""
        if self.state == "starting":
            log.info("fleet connected", url=self.url)
        if self.state != "up":
            self.state, self.since = "up", self._clock.now()
        self.problem.clear()

    def failed(self, reason: str) -> None:
        """Record a failure."""
        if self.state != "down":
            self.state, self.since = "down", self._clock.now()
        self.problem.set(reason)
