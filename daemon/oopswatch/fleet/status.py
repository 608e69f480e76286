"""The connection to NATS as a console, for health, metrics and the list of consoles."""

import asyncio
from dataclasses import replace

import structlog

from oopswatch.consoles.status import ConsoleStatus, State
from oopswatch.runtime.health import Health, Problem

log = structlog.get_logger()


class ConnectionStatus:
    """The connection is `up` while work gets done, which takes JetStream as well as a socket."""

    def __init__(self, url: str, health: Health) -> None:
        self._clock, self.changed = health.clock, asyncio.Event()
        self.console = ConsoleStatus(
            name=url, source=url, state="starting", since=self._clock.now(), finder=True
        )
        failed = "cannot use NATS; will keep trying"
        self.problem = Problem(health, url, failed=failed, recovered="fleet connected", url=url)

    def succeeded(self) -> None:
        """Record that work got done."""
        if self.console.state == "starting":
            log.info("fleet connected", url=self.console.source)
        self.problem.clear()
        self._enter("up")

    def failed(self, reason: str) -> None:
        """Record a failure."""
        self.problem.set(reason)
        self._enter("down")

    def _enter(self, state: State) -> None:
        old, reason = self.console, self.problem.reason
        if (state, reason) != (old.state, old.reason):
            since = old.since if state == old.state else self._clock.now()
            self.console = replace(old, state=state, reason=reason, since=since)
            self.changed.set()
