"""A hub's durable consumer of the stream of crashes."""

from collections.abc import Callable
from contextlib import suppress

import structlog
from nats.aio.msg import Msg
from nats.js import JetStreamContext
from nats.js.api import AckPolicy, ConsumerConfig, DeliverPolicy
from nats.js.errors import NotFoundError

from oopswatch.fleet.connection import run_until_failure
from oopswatch.fleet.hub.receiver import Received, Receiver
from oopswatch.fleet.metrics import FleetMetrics
from oopswatch.fleet.streams import FleetStream
from oopswatch.store import Store, hub

BATCH = 250
"""Messages to a transaction: enough to make its fsync cheap, and about 0.1 s of work."""

ACK_WAIT_S = 5
"""How late a message can be that was on its way when the hub or a server died."""

FETCH_S = 2.0
CHECK_S = 2.0

ABANDONED_AFTER_S = 30 * 86_400
"""Idle time before the server deletes the consumer. A hub that returns later makes another."""

log = structlog.get_logger()


class CrashConsumer:
    """Pulls crash messages, and acknowledges each once it is stored.

    The server remembers what was acknowledged. The store keeps its own offsets too, which show
    when it was restored from a backup.
    """

    def __init__(
        self,
        js: JetStreamContext,
        stream: FleetStream,
        store: Store,
        metrics: FleetMetrics,
        receiver: Receiver,
    ) -> None:
        self._js, self._stream, self._store, self._metrics = js, stream, store, metrics
        self._clock, self._receiver = store.clock, receiver
        self._name = f"hub-{store.uuid}"  # So a hub with a new store reads from the start.
        self._offsets = hub.Offsets(stream.name, str(stream.info.created))

    async def run(self, on_progress: Callable[[int], None]) -> None:
        """Consume until something fails, and call `on_progress` with each count of the backlog."""
        self._offsets = await hub.load_offsets(self._store, self._offsets)
        await self._ensure_consumer()
        subscription = await self._js.pull_subscribe_bind(self._name, self._stream.name)
        try:
            await run_until_failure(
                self._pull(subscription, on_progress), self._follow_progress(on_progress)
            )
        finally:
            with suppress(Exception):
                await subscription.unsubscribe()

    async def _ensure_consumer(self) -> None:
        with suppress(NotFoundError):
            info = await self._js.consumer_info(self._stream.name, self._name)
            if not info.ack_floor or info.ack_floor.stream_seq <= self._offsets.reached:
                return
            log.warning("the store is behind its consumer, as after a restore; reading again")
            await self._js.delete_consumer(self._stream.name, self._name)
        config = ConsumerConfig(
            durable_name=self._name,
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=self._offsets.floor + 1,
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=ACK_WAIT_S,
            max_ack_pending=20 * BATCH,
            inactive_threshold=ABANDONED_AFTER_S,
        )
        await self._js.add_consumer(self._stream.name, config)

    async def _pull(
        self, subscription: JetStreamContext.PullSubscription, on_progress: Callable[[int], None]
    ) -> None:
        waiting = 0
        while True:
            try:
                # No more than are there, or the client would wait for the rest.
                batch = await subscription.fetch(min(waiting, BATCH) or 1, FETCH_S)
            except TimeoutError:
                waiting = 0
            else:
                await self._store_batch(batch)
                on_progress(waiting := batch[-1].metadata.num_pending)

    async def _store_batch(self, batch: list[Msg]) -> None:
        received = [Received(msg.metadata.sequence.stream, msg.subject, msg.data) for msg in batch]
        expired = await self._expired_before(received[0].sequence)
        await self._store.retrying(lambda: self._receiver.store(received))
        reached = max(self._offsets.reached, *(each.sequence for each in received))
        self._offsets = self._offsets._replace(reached=reached)
        await self._store.retrying(lambda: hub.save_offsets(self._store, self._offsets))
        if expired:
            self._metrics.count_messages("expired", expired)
            log.error("crashes left the stream before this hub had read them", messages=expired)
        for msg in batch:
            await msg.ack()

    async def _expired_before(self, sequence: int) -> int:
        """How many unread messages before this one have left the stream for good."""
        if not 0 < self._offsets.reached < sequence - 1:
            return 0
        first = (await self._js.stream_info(self._stream.name)).state.first_seq
        return max(min(first, sequence) - self._offsets.reached - 1, 0)

    async def _follow_progress(self, on_progress: Callable[[int], None]) -> None:
        """Poll the consumer's backlog. This fails if it was deleted, which a fetch cannot tell."""
        while True:
            info = await self._js.consumer_info(self._stream.name, self._name)
            backlog = (info.num_pending or 0) + (info.num_ack_pending or 0)
            self._metrics.pending.set(backlog)
            floor = min(info.ack_floor.stream_seq if info.ack_floor else 0, self._offsets.reached)
            self._offsets = self._offsets._replace(floor=max(floor, self._offsets.floor))
            on_progress(backlog)
            await self._clock.sleep(CHECK_S)
