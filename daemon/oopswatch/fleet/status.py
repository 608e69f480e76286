"""How the connection to NATS is doing, for health, metrics and the log."""

import time

import structlog

from oopswatch.store.consoles import snapshot

LOG_AGAIN_S = 300.0
"""Each server of a cluster may fail in its own way, in turn. An outage repeats none sooner."""

log = structlog.get_logger()


class ConnectionStatus:
    """Up while work gets done, which takes JetStream as well as a connection."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.state: snapshot.State = "starting"
        self.reason: str | None = None
        self.since = time.time()
        self._logged_at: dict[str, float] = {}

    def works(self) -> None:
        """Note a success."""
        if self.state != "up":
            log.info("fleet connected", url=self.url)
            self.state, self.reason, self.since = "up", None, time.time()
            self._logged_at.clear()

    def fails(self, reason: str) -> None:
        """Note a failure."""
        if self.state != "down":
            self.state, self.since = "down", time.time()
        self.reason, now = reason, time.monotonic()
        self._logged_at = {why: at for why, at in self._logged_at.items() if now - at < LOG_AGAIN_S}
        if reason not in self._logged_at:
            self._logged_at[reason] = now
            log.warning("cannot use NATS; will keep trying", url=self.url, reason=reason)
