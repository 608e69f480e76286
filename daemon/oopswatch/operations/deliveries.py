"""What became of each alert, and sending one again."""

from collections.abc import Sequence

from oopswatch.store import Client, Delivery, InvalidChange, UnknownId, deliveries, outbox

RESENDABLE: tuple[outbox.State, ...] = ("refused", "unknown")


class NotResendable(InvalidChange):
    """The alert is on its way, or has arrived."""


class Deliveries(Client):
    """The outbox, as people use it."""

    find = deliveries.find
    count_by_state = deliveries.count_by_state
    get = deliveries.get
    targets = deliveries.targets

    async def resend(self, ids: Sequence[str]) -> list[Delivery]:
        """Queue refused or unknown alerts again. Returns them as they then are."""
        chosen = [await self.get(each) for each in dict.fromkeys(ids)]
        if other := next((each for each in chosen if each.state not in RESENDABLE), None):
            raise NotResendable(
                f"only a refused or unknown alert can be resent, and {other.id} is {other.state}"
            )
        for delivery in chosen:
            await outbox.resend(self.store, delivery.id, self.clock.now())
            self.store.outbox_event(delivery.webhook).set()
        return [await self.get(each.id) for each in chosen]

    async def resend_all(self, target: str | None = None) -> int:
        """Queue the refused alerts of one target or of all again, but no action. Counts them."""
        resent = await outbox.resend_all(self.store, target)
        for each in await self.targets():
            self.store.outbox_event(each.name).set()
        return resent

    async def retry(self, target: str) -> int:
        """End the wait of a target's pending alerts. Returns how many there are."""
        if all(each.name != target for each in await self.targets()):
            raise UnknownId(f"no target has the name {target!r}")
        waiting = await outbox.retry_now(self.store, target)
        self.store.outbox_event(target).set()
        return waiting
