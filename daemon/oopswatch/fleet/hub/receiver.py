"""Stores a hub's messages. One that cannot be used becomes a dead letter, and blocks no other."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

import structlog

from oopswatch.fleet.messages import EventMessage, UnusableError, compressed, decode
from oopswatch.fleet.metrics import FleetMetrics
from oopswatch.kernel import Crash, excerpt_of, upgraded, with_excerpt
from oopswatch.store import Batch, Cursor, Store, StoreError, StoreOutage, hub, reports

Annotate = Callable[[Crash], Awaitable[Crash]]
"""Adds source lines, and does not take long. Returns the same object if it has none to add."""

log = structlog.get_logger()


class Received(NamedTuple):
    """A message of the stream of crashes."""

    sequence: int
    subject: str
    payload: bytes


class Receiver:
    """Stores crash messages. Storing one again changes nothing."""

    def __init__(
        self, store: Store, metrics: FleetMetrics, annotate: Annotate | None = None
    ) -> None:
        self._store, self._metrics, self._annotate = store, metrics, annotate

    async def store(self, batch: Sequence[Received]) -> None:
        """Return once each is on the disk, as a crash or a dead letter. Raises StoreOutage."""
        usable: dict[Received, Batch] = {}
        for message in batch:
            try:
                usable[message] = _batch_in(message)
            except UnusableError as error:
                await self._dead_letter(message, error)
        located = await asyncio.gather(*map(self._located, usable.values()))
        usable = dict(zip(usable, located, strict=True))
        if not usable or await self._commit(list(usable.values())):
            return
        for message, crash in usable.items():
            if not await self._commit([crash]):
                await self._dead_letter(message, UnusableError("the store refused it"))

    async def _located(self, batch: Batch) -> Batch:
        """The batch with its crash's source lines, or as it is."""
        if not (self._annotate and batch.events and isinstance(crash := batch.events[-1], Crash)):
            return batch
        try:
            if (located := await self._annotate(crash)) is crash:
                return batch
            excerpt = excerpt_of(reports.from_packed(batch.packed) if batch.packed else crash)
        except Exception:
            log.exception("cannot look up symbols", source=crash.source)
            return batch
        events = [*batch.events[:-1], with_excerpt(located, excerpt) if excerpt.lines else located]
        return batch._replace(events=events, packed=None)

    async def _commit(self, crashes: Sequence[Batch]) -> bool:
        """Store the crashes. Return False if the store works, but refuses one of them."""
        try:
            results = await self._store.commit(*crashes)
        except StoreOutage:
            raise
        except StoreError:
            return False
        self._metrics.count_messages("stored", stored := sum(each.changed for each in results))
        self._metrics.count_messages("repeated", len(results) - stored)
        return True

    async def _dead_letter(self, message: Received, error: UnusableError) -> None:
        if await hub.add_dead_letter(self._store, *message, str(error), self._store.clock.now()):
            self._metrics.count_messages("malformed")
            facts = {"sequence": message.sequence, "subject": message.subject}
            log.warning("message set aside", **facts, reason=str(error))


def _batch_in(received: Received) -> Batch:
    """Each edge is a stream, whose cursor tells retention which crashes cannot come again."""
    message = decode(received.payload, EventMessage)
    cursor, packed = Cursor(generation=received.sequence), compressed(received.payload)
    edge = message.edge
    return Batch(
        edge.address,
        list(filter(None, [message.boot, message.crash and upgraded(message.crash)])),
        cursor,
        message.machine,
        edge.name,
        packed,
    )
