"""Delivery to all webhooks, each at its own pace."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress

import structlog
from prometheus_client import CollectorRegistry

from oopswatch.alerts.delivery import Clock, DeliveryWorker
from oopswatch.alerts.metrics import AlertMetrics
from oopswatch.alerts.settings import WebhookSettings
from oopswatch.alerts.webhook import Webhook
from oopswatch.store import Store, StoreError
from oopswatch.store.alerting import outbox

log = structlog.get_logger()


class Dispatcher:
    """Runs one courier for each webhook, so that a dead one delays no other."""

    def __init__(
        self, store: Store, registry: CollectorRegistry, clock: Clock | None = None
    ) -> None:
        self._store = store
        self._clock = clock or Clock()
        self.metrics = AlertMetrics(registry, store)
        self._couriers: dict[str, DeliveryWorker] = {}

    async def run(self, webhooks: Sequence[WebhookSettings], others: Sequence[str] = ()) -> None:
        """Deliver until cancelled. It can then be run again, with other webhooks.

        `others` are the outbox's targets that something else delivers to.
        """
        names = [*(webhook.name for webhook in webhooks), *others]
        self.metrics.expect(names)
        self._couriers = {}
        await self._warn_of_orphans(names)
        async with asyncio.TaskGroup() as group:
            for webhook in webhooks:
                group.create_task(self._serve(webhook), name=f"webhook {webhook.name}")
            await asyncio.Future()

    def problems(self) -> list[str]:
        """The webhooks whose last attempt failed, for the health check."""
        return [
            f"webhook {name}: {courier.problem}"
            for name, courier in self._couriers.items()
            if courier.problem
        ]

    async def _serve(self, settings: WebhookSettings) -> None:
        async with aclosing(Webhook(settings)) as webhook:
            courier = DeliveryWorker(self._store, webhook, self.metrics.count, self._clock)
            self._couriers[webhook.name] = courier
            await courier.run()

    async def _warn_of_orphans(self, names: Sequence[str]) -> None:
        with suppress(StoreError):
            for name, backlog in (await self._store.read(outbox.backlogs, "pending")).items():
                if name not in names:
                    log.warning(
                        "alerts are waiting for a webhook that is no longer configured",
                        webhook=name,
                        alerts=backlog.alerts,
                    )
