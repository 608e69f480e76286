"""A hub: takes in the edges' crashes, and listens for their heartbeats."""

import asyncio
import time
from contextlib import suppress

import structlog
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

from oopswatch.fleet import streams
from oopswatch.fleet.decoding import UnusableError, decode_state
from oopswatch.fleet.edges import Edges
from oopswatch.fleet.feed import Feed
from oopswatch.fleet.messages import StateMessage
from oopswatch.fleet.metrics import FleetMetrics
from oopswatch.fleet.receiver import Receiver
from oopswatch.fleet.settings import FleetSettings
from oopswatch.fleet.status import ConnectionStatus
from oopswatch.fleet.tasks import together
from oopswatch.store import Store

ROUND_S = 1.0

log = structlog.get_logger()


class Hub:
    """Heartbeats bypass the consumer, so no backlog or slow disk makes an edge seem silent."""

    def __init__(
        self,
        store: Store,
        settings: FleetSettings,
        edges: Edges,
        standing: ConnectionStatus,
        metrics: FleetMetrics,
    ) -> None:
        self._store, self._settings, self._edges = store, settings, edges
        self._standing, self._metrics = standing, metrics
        self._has_tried_those_set_aside = False

    async def work(self, client: Client) -> None:
        """Until something fails."""
        if not self._has_tried_those_set_aside:
            await Receiver(self._store, self._metrics).take_what_was_too_new()
            self._has_tried_those_set_aside = True
        js = client.jetstream()
        crashes, states = await streams.ensure(js, self._settings, is_hub=True)
        if crashes.is_alone_in_a_cluster:
            log.warning("the stream has one copy; set fleet.replicas to outlive a server")
        feed = Feed(js, crashes, self._store, self._metrics)
        await together(self._listen(client, states), feed.run(self._standing.works))

    async def _listen(self, client: Client, stream: streams.Stream) -> None:
        subscription = await client.subscribe(f"{stream.prefix}*", cb=self._on_heartbeat)
        try:
            await self._recall(client.jetstream(), stream)
            while True:
                await asyncio.sleep(ROUND_S)
                # Once this is answered, all that was sent before has arrived, even after a stall.
                await client.flush()
                if not subscription.pending_msgs:
                    self._edges.check()
        finally:
            with suppress(Exception):
                await subscription.unsubscribe()

    async def _recall(self, js: JetStreamContext, stream: streams.Stream) -> None:
        """Learn of the edges that fell silent while the hub was away."""
        info = await js.stream_info(stream.name, subjects_filter=f"{stream.prefix}*")
        ids = {subject.removeprefix(stream.prefix) for subject in info.state.subjects or ()}
        self._edges.listen_anew(ids)
        for subject in [stream.prefix + each for each in ids if each not in self._edges]:
            with suppress(NotFoundError):
                kept = await js.get_last_msg(stream.name, subject)
                if message := self._decoded(subject, kept.data or b""):
                    self._edges.recall(message, kept.time.timestamp() if kept.time else time.time())

    async def _on_heartbeat(self, msg: Msg) -> None:
        if message := self._decoded(msg.subject, msg.data):
            self._edges.hear(message, len(msg.data))

    def _decoded(self, subject: str, payload: bytes) -> StateMessage | None:
        try:
            return decode_state(payload)
        except UnusableError as error:  # The stream keeps it, until the next replaces it.
            self._metrics.count_messages(error.fault)
            log.warning("heartbeat ignored", subject=subject, fault=error.fault, reason=str(error))
            return None
