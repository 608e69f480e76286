"""An edge: empties the outbox into the stream, and tells how its consoles are doing."""

import asyncio
import time
from collections.abc import Callable, Sequence
from sqlite3 import Connection

import structlog
from nats.aio.client import Client

from oopswatch.alerts.delivery import POLL_S, Clock
from oopswatch.alerts.retry import Verdict
from oopswatch.fleet import shorten, streams
from oopswatch.fleet.messages import Sender, as_from, console_records
from oopswatch.fleet.metrics import FleetMetrics
from oopswatch.fleet.publisher import Fit, Publisher
from oopswatch.fleet.settings import TARGET, FleetSettings
from oopswatch.fleet.status import ConnectionStatus
from oopswatch.fleet.tasks import despite_outages, together
from oopswatch.store import Store
from oopswatch.store.alerting import outbox
from oopswatch.store.consoles import snapshot

BATCH = 100
"""Crashes in flight at once. They share a round trip and an fsync."""

LOOKS_PER_HEARTBEAT = 5
"""A change of state is told early, but a console that flaps must not flood the hub."""

_STARTED = time.time()

log = structlog.get_logger()


class Edge:
    """Its crashes wait in the outbox for as long as NATS is away. Its state is only ever fresh."""

    def __init__(
        self,
        store: Store,
        settings: FleetSettings,
        consoles: Callable[[], Sequence[snapshot.Status]],
        standing: ConnectionStatus,
        metrics: FleetMetrics,
    ) -> None:
        self._store, self._settings, self._consoles = store, settings, consoles
        self._standing, self._metrics = standing, metrics
        self._sender = Sender(store.uuid, settings.name)
        self._clock = Clock()
        self._ended, self._told_of_end = asyncio.Event(), asyncio.Event()

    async def work(self, client: Client) -> None:
        """Until something fails."""
        crashes, states = await streams.ensure(client.jetstream(), self._settings, is_hub=False)
        await together(
            self._forward(Publisher(client, crashes, self._sender)),
            self._beat(Publisher(client, states, self._sender)),
        )

    async def announce_stop(self) -> None:
        """Return once the fleet knows that this edge's input has ended."""
        self._ended.set()
        await self._told_of_end.wait()

    async def _forward(self, publisher: Publisher) -> None:
        raised = self._store.outbox_event(TARGET)
        while True:
            raised.clear()
            if batch := await self._store.read(outbox.first_for, TARGET, BATCH):
                await self._send(publisher, batch)
            self._standing.works()
            if not batch:
                await self._clock.sleep(POLL_S, until=raised)

    async def _send(self, publisher: Publisher, batch: list[outbox.Pending]) -> None:
        """Record all that was done, and then raise the first failure."""
        attempts = (self._publish(publisher, pending) for pending in batch)
        results = await asyncio.gather(*attempts, return_exceptions=True)
        done: dict[str, Fit] = {}
        for pending, result in zip(batch, results, strict=True):
            if isinstance(result, BaseException):
                self._metrics.count_delivery(Verdict.RETRY)
            else:
                done[pending.id] = result
                self._report(pending, result, publisher.limit_bytes)
        await despite_outages(lambda: self._store.write(_record, done, self._clock.now()))
        for result in results:
            if isinstance(result, Exception):
                raise result

    async def _publish(self, publisher: Publisher, pending: outbox.Pending) -> Fit:
        content = as_from(self._sender, pending.alert.content)
        message_id = "{id}.{revision}".format_map(content["crash"])
        return await publisher.publish(shorten.crash_forms(content), message_id)

    def _report(self, pending: outbox.Pending, fit: Fit, limit_bytes: int) -> None:
        facts = {"crash": pending.alert.content["crash"]["id"], "limit_bytes": limit_bytes}
        self._metrics.count_delivery(Verdict.REFUSED if fit == "too_large" else Verdict.DELIVERED)
        if fit == "shortened":
            self._metrics.shortened.inc()
            log.warning("crash shortened for the fleet", **facts)
        elif fit == "too_large":
            log.error("crash too large for the fleet", **facts)

    async def _beat(self, publisher: Publisher) -> None:
        heartbeat_s, told, due_at = self._settings.heartbeat_s, None, 0.0
        while not self._told_of_end.is_set():
            consoles, ended = self._consoles(), self._ended.is_set()
            gist = [(each.source, each.state, each.silent) for each in consoles]
            if ended or gist != told or time.monotonic() >= due_at:
                told, due_at = gist, time.monotonic() + heartbeat_s
                content = {
                    "started": _STARTED,
                    "heartbeat_s": heartbeat_s,
                    "ended": ended,
                    "consoles": console_records(consoles),
                }
                await publisher.publish(shorten.state_forms(content))
            if ended:
                self._told_of_end.set()
            await self._clock.sleep(heartbeat_s / LOOKS_PER_HEARTBEAT, until=self._ended)


_OUTCOMES: dict[Fit, tuple[outbox.State, str]] = {
    "whole": ("delivered", "published"),
    "shortened": ("delivered", "published, shortened"),
    "too_large": ("refused", "above the server's limit, even when shortened"),
}


def _record(db: Connection, done: dict[str, Fit], now: float) -> None:
    for alert_id, fit in done.items():
        outbox.note_attempt(db, alert_id, *_OUTCOMES[fit], now)
