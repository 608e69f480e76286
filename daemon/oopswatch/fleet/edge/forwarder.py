"""An edge's work on a connection: publishing the outbox's crashes, and heartbeats."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal

import structlog
from msgspec import to_builtins
from nats.aio.client import Client

from oopswatch.alerts.delivery import POLL_S
from oopswatch.alerts.outcome import AttemptResult
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.fleet import streams
from oopswatch.fleet.connection import run_until_failure
from oopswatch.fleet.edge import shorten
from oopswatch.fleet.messages import EdgeIdentity, as_from, encode
from oopswatch.fleet.metrics import FleetMetrics
from oopswatch.fleet.settings import TARGET, FleetSettings
from oopswatch.fleet.status import ConnectionStatus
from oopswatch.store import Store, outbox

BATCH = 100
"""Crashes in flight at once. They share a round trip and an fsync."""

CHECKS_PER_HEARTBEAT = 5
"""A change of state is sent early, at most this often, so a flapping console floods no hub."""

HEADER_BYTES = 256
"""The server counts them towards its limit, and drops a client that exceeds it."""

Fit = Literal["whole", "shortened", "too_large"]

log = structlog.get_logger()


class Publisher:
    """Publishes each message in the longest form that the server's size limit allows."""

    def __init__(self, client: Client, stream: streams.FleetStream, sender: EdgeIdentity) -> None:
        self._js, self._sender = client.jetstream(), sender
        self._subject = stream.prefix + sender.id
        limits = (client.max_payload, stream.info.config.max_msg_size)
        self.limit_bytes = min(each for each in limits if each and each > 0) - HEADER_BYTES

    async def publish(self, forms: Iterable[shorten.Content], message_id: str | None = None) -> Fit:
        """Return once the stream has stored the first form that fits."""
        for number, form in enumerate(forms):
            if payload := encode(self._sender, form, self.limit_bytes):
                headers = {"Nats-Msg-Id": message_id} if message_id else None
                await self._js.publish(self._subject, payload, headers=headers)
                return "shortened" if number else "whole"
        return "too_large"


class Forwarder:
    """Publishes crashes and heartbeats. While NATS is away crashes wait, and heartbeats do not."""

    def __init__(
        self,
        store: Store,
        settings: FleetSettings,
        consoles: Callable[[], Sequence[ConsoleStatus]],
        status: ConnectionStatus,
        metrics: FleetMetrics,
        started: float,
    ) -> None:
        self._store, self._settings, self._consoles = store, settings, consoles
        self._status, self._metrics = status, metrics
        self._sender = EdgeIdentity(store.uuid, settings.name)
        self._clock, self._started = store.clock, started
        self._published: object = None
        self._due_at, self._has_backlog = 0.0, False
        self._ended, self._end_published = asyncio.Event(), asyncio.Event()

    async def work(self, client: Client) -> None:
        """Publish to both streams until something fails."""
        crashes, states = await streams.ensure(client.jetstream(), self._settings, is_hub=False)
        heartbeats = Publisher(client, states, self._sender)
        await run_until_failure(
            self._forward(Publisher(client, crashes, self._sender), heartbeats),
            self._send_heartbeats(heartbeats),
        )

    async def announce_stop(self) -> None:
        """Return once the fleet knows that this edge's silence from now on is no failure."""
        self._ended.set()
        await self._end_published.wait()

    async def _forward(self, publisher: Publisher, heartbeats: Publisher) -> None:
        raised = self._store.outbox_event(TARGET)
        while True:
            raised.clear()
            batch = await outbox.first_for(self._store, TARGET, BATCH)
            self._has_backlog = len(batch) == BATCH
            if batch:
                crashes = (pending.alert.content.get("crash") or {} for pending in batch)
                if any(crash.get("panicked") for crash in crashes) and not self._ended.is_set():
                    await self._send_heartbeat(heartbeats)  # Before the hub could act on it.
                await self._send(publisher, batch)
            self._status.succeeded()
            if not batch:
                await self._clock.sleep(POLL_S, until=raised)

    async def _send(self, publisher: Publisher, batch: list[outbox.Pending]) -> None:
        """Publish a batch, record what was published, and then raise the first failure."""
        attempts = (self._publish(publisher, pending) for pending in batch)
        results = await asyncio.gather(*attempts, return_exceptions=True)
        done: dict[str, tuple[outbox.State, str]] = {}
        for pending, result in zip(batch, results, strict=True):
            if isinstance(result, BaseException):
                self._metrics.count_delivery(AttemptResult.RETRY)
            else:
                done[pending.id] = _OUTCOMES[result]
                self._report(pending, result, publisher.limit_bytes)
        now = self._clock.now()
        await self._store.retrying(lambda: outbox.note_attempts(self._store, done, now))
        for result in results:
            if isinstance(result, Exception):
                raise result

    async def _publish(self, publisher: Publisher, pending: outbox.Pending) -> Fit:
        content = as_from(self._sender, pending.alert.content)
        if "boot" in content:
            return await publisher.publish([content], pending.id)
        message_id = "{id}.{revision}".format_map(content["crash"])
        return await publisher.publish(shorten.crash_forms(content), message_id)

    def _report(self, pending: outbox.Pending, fit: Fit, limit_bytes: int) -> None:
        facts = {
            "crash": pending.alert.content.get("crash", {}).get("id"),
            "limit_bytes": limit_bytes,
        }
        self._metrics.count_delivery(
            AttemptResult.REFUSED if fit == "too_large" else AttemptResult.DELIVERED
        )
        if fit == "shortened":
            self._metrics.shortened.inc()
            log.warning("crash shortened for the fleet", **facts)
        elif fit == "too_large":
            log.error("crash too large for the fleet", **facts)

    async def _send_heartbeats(self, publisher: Publisher) -> None:
        self._published = None
        while not self._end_published.is_set():
            ended = self._ended.is_set()
            await self._send_heartbeat(publisher, ended=ended)
            if ended:
                self._end_published.set()
            wait_s = self._settings.heartbeat_s / CHECKS_PER_HEARTBEAT
            await self._clock.sleep(wait_s, until=self._ended)

    async def _send_heartbeat(self, publisher: Publisher, *, ended: bool = False) -> None:
        """Publish the consoles, if they have changed or it is time.

        They are `behind` while messages wait here, so that the hub's actions wait too.
        """
        consoles, now = self._consoles(), self._clock.monotonic()
        if self._has_backlog:
            consoles = [replace(each, behind=True) for each in consoles]
        states = [(c.source, c.state, c.silent, c.behind, c.kernel) for c in consoles]
        if ended or states != self._published or now >= self._due_at:
            self._published, self._due_at = states, now + self._settings.heartbeat_s
            content = {
                "started": self._started,
                "heartbeat_s": self._settings.heartbeat_s,
                "ended": ended,
                "consoles": to_builtins(consoles, enc_hook=dict),
            }
            await publisher.publish(shorten.state_forms(content))


_OUTCOMES: dict[Fit, tuple[outbox.State, str]] = {
    "whole": ("delivered", "published"),
    "shortened": ("delivered", "published, shortened"),
    "too_large": ("refused", "above the server's limit, even when shortened"),
}
