"""What became of each alert, and sending one again."""

from collections.abc import Sequence
from dataclasses import dataclass

from oopswatch.operations.storage import Storage
from oopswatch.runtime.clock import Clock
from oopswatch.store import InvalidChange, UnknownId
from oopswatch.store.alerting import deliveries, outbox
from oopswatch.store.alerting.deliveries import Delivery, TargetStatus
from oopswatch.store.alerting.outbox import State
from oopswatch.store.db.paging import Page, Window

RESENDABLE: tuple[State, ...] = ("refused", "unknown")


class NotResendable(InvalidChange):
    """The alert is on its way, or has arrived."""


@dataclass(frozen=True, slots=True)
class Deliveries:
    """The outbox, as people use it."""

    _store: Storage
    _clock: Clock

    async def find(self, state: State | None, window: Window, **only: str | None) -> Page[Delivery]:
        """A page of deliveries, the latest first: `only` a `target`'s, `digest`'s or `bug`'s."""
        return await self._store.read(deliveries.find, state, window, **only)

    async def count_by_state(self, **only: str | None) -> dict[State, int]:
        """How many `find` gives in each state."""
        return await self._store.read(deliveries.count_by_state, **only)

    async def get(self, alert_id: str) -> Delivery:
        """The delivery with this whole id."""
        if delivery := await self._store.read(deliveries.by_id, alert_id):
            return delivery
        raise UnknownId(f"no alert has the id {alert_id!r}")

    async def targets(self) -> list[TargetStatus]:
        """How each target is doing."""
        return await self._store.read(deliveries.targets)

    async def resend(self, ids: Sequence[str]) -> list[Delivery]:
        """Queue refused or unknown alerts again. Returns them as they then are."""
        chosen = [await self.get(each) for each in dict.fromkeys(ids)]
        if other := next((each for each in chosen if each.state not in RESENDABLE), None):
            raise NotResendable(
                f"only a refused or unknown alert can be resent, and {other.id} is {other.state}"
            )
        for delivery in chosen:
            await self._store.write(outbox.resend, delivery.id, self._clock.now())
            self._store.outbox_event(delivery.webhook).set()
        return [await self.get(each.id) for each in chosen]

    async def resend_all(self, target: str | None = None) -> int:
        """Queue the refused alerts of one target or of all again, but no action. Counts them."""
        resent = await self._store.write(outbox.resend_all, target)
        for each in await self.targets():
            self._store.outbox_event(each.name).set()
        return resent

    async def retry(self, target: str) -> int:
        """End the wait of a target's pending alerts. Returns how many there are."""
        if all(each.name != target for each in await self.targets()):
            raise UnknownId(f"no target has the name {target!r}")
        waiting = await self._store.write(outbox.retry_now, target)
        self._store.outbox_event(target).set()
        return waiting
