"""A hub's work on a connection: consuming crashes, and listening for heartbeats."""

from contextlib import suppress

import structlog
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.errors import NotFoundError

from oopswatch.fleet import streams
from oopswatch.fleet.connection import run_until_failure
from oopswatch.fleet.hub.consumer import BATCH, CrashConsumer
from oopswatch.fleet.hub.receiver import Annotate, Receiver
from oopswatch.fleet.hub.registry import EdgeRegistry
from oopswatch.fleet.messages import StateMessage, UnusableError, decode
from oopswatch.fleet.metrics import FleetMetrics
from oopswatch.fleet.settings import FleetSettings
from oopswatch.fleet.status import ConnectionStatus
from oopswatch.store import Store

CHECK_S = 1.0

log = structlog.get_logger()


class HubReader:
    """Reads both streams.

    Heartbeats bypass the consumer, so that no backlog or slow disk makes an edge seem silent.
    """

    def __init__(
        self,
        store: Store,
        settings: FleetSettings,
        edges: EdgeRegistry,
        status: ConnectionStatus,
        metrics: FleetMetrics,
        annotate: Annotate | None,
    ) -> None:
        self._receiver = Receiver(store, metrics, annotate)
        self._store, self._settings, self._edges = store, settings, edges
        self._status, self._metrics, self._clock = status, metrics, store.clock

    async def work(self, client: Client) -> None:
        """Read both streams until something fails."""
        js = client.jetstream()
        crashes, states = await streams.ensure(js, self._settings, is_hub=True)
        if crashes.is_alone_in_a_cluster:
            log.warning("the stream has one copy; set fleet.replicas to outlive a server")
        consumer = CrashConsumer(js, crashes, self._store, self._metrics, self._receiver)
        try:
            await run_until_failure(self._listen(client, states), consumer.run(self._on_progress))
        finally:
            if not client.is_connected:
                self._edges.lose_contact()

    def _on_progress(self, backlog: int) -> None:
        self._edges.is_behind = backlog > BATCH  # Less than that is stored before an action is due.
        self._status.succeeded()

    async def _listen(self, client: Client, stream: streams.FleetStream) -> None:
        subscription = await client.subscribe(f"{stream.prefix}*", cb=self._on_heartbeat)
        try:
            await self._restore_edges(client.jetstream(), stream)
            while True:
                await self._clock.sleep(CHECK_S)
                # Once this is answered, all that was sent before has arrived, even after a stall.
                await client.flush()
                if not subscription.pending_msgs:
                    self._edges.check()
        finally:
            with suppress(Exception):
                await subscription.unsubscribe()

    async def _restore_edges(self, js: JetStreamContext, stream: streams.FleetStream) -> None:
        """List the edges that the stream knows, so that one which stopped meanwhile is noticed."""
        info = await js.stream_info(stream.name, subjects_filter=f"{stream.prefix}*")
        ids = {subject.removeprefix(stream.prefix) for subject in info.state.subjects or ()}
        self._edges.reset(ids)
        for subject in [stream.prefix + each for each in ids if each not in self._edges]:
            with suppress(NotFoundError):
                kept = await js.get_last_msg(stream.name, subject)
                if message := self._decoded(subject, kept.data or b""):
                    self._edges.restore(
                        message, kept.time.timestamp() if kept.time else self._clock.now()
                    )

    async def _on_heartbeat(self, msg: Msg) -> None:
        if message := self._decoded(msg.subject, msg.data):
            self._edges.record(message, len(msg.data))

    def _decoded(self, subject: str, payload: bytes) -> StateMessage | None:
        try:
            return decode(payload, StateMessage)
        except UnusableError as error:  # The stream keeps it, until the next replaces it.
            self._metrics.count_messages("malformed")
            log.warning("heartbeat ignored", subject=subject, reason=str(error))
            return None
