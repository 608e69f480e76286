"""Alerting as the daemon runs it: a delivery worker for each target, and the periodic alerts."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog

from oopswatch.alerts.actions import ActionGate
from oopswatch.alerts.delivery import DeliveryWorker
from oopswatch.alerts.metrics import AlertMetrics
from oopswatch.alerts.periodic import PeriodicAlerts
from oopswatch.alerts.policy import Policy
from oopswatch.alerts.settings import ActionSettings, AlertSettings, TargetSettings
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.store import Store, StoreError, outbox, targets

CHECK_EVERY_S = 1.0
"""How late a digest, a reminder or an outage can be raised."""

log = structlog.get_logger()


class Dispatcher:
    """Serves each target at its own pace, so that a dead one delays no other."""

    def __init__(
        self,
        store: Store,
        metrics: AlertMetrics,
        consoles: Callable[[], Iterable[ConsoleStatus]],
        tree: Path | None = None,
    ) -> None:
        self._tree = tree
        self._store, self._metrics, self._consoles = store, metrics, consoles
        self._periodic = PeriodicAlerts(store)
        self._policy = Policy((), AlertSettings())
        self._kinds: dict[str, targets.Kind] = {}
        self._changed = asyncio.Event()

    def apply(self, policy: Policy, fleet_targets: Sequence[str] = ()) -> None:
        """Use these targets from now on. The fleet delivers to its own, from the same outbox."""
        self._policy = policy
        self._kinds = {each.name: each.kind for each in policy.targets}
        self._kinds.update(dict.fromkeys(fleet_targets, "fleet"))
        self._metrics.expect(list(self._kinds))
        self._changed.set()

    async def run(self) -> None:
        """Deliver until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._raise_periodic_alerts())
            await self._keep_workers(group)

    async def flush(self) -> None:
        """Raise every digest now, because no more crashes will come."""
        send = partial(self._periodic.send_digests, self._policy.targets, early=True)
        while await self._store.retrying(send):
            self._wake_workers()

    async def _keep_workers(self, group: asyncio.TaskGroup) -> None:
        """A reload replaces only the workers whose settings changed, so actions run on."""
        workers: dict[str, tuple[TargetSettings, asyncio.Task[None]]] = {}
        while await self._changed.wait():
            self._changed.clear()
            wanted, kinds = self._policy.targets, self._kinds
            outdated = [name for name, (settings, _) in workers.items() if settings not in wanted]
            if stopping := [workers.pop(name)[1] for name in outdated]:
                for task in stopping:
                    task.cancel()
                await asyncio.wait(stopping)
            for settings in (each for each in wanted if each.name not in workers):
                task = group.create_task(self._worker(settings).run())
                workers[settings.name] = settings, task
            await self._store.retrying(partial(self._record_targets, kinds))

    def _worker(self, settings: TargetSettings) -> DeliveryWorker:
        gate = None
        if isinstance(settings, ActionSettings):
            gate = ActionGate(settings, self._store, self._consoles, lambda: self._policy)
        return DeliveryWorker(settings, self._store, self._metrics, gate, self._tree)

    async def _record_targets(self, kinds: Mapping[str, targets.Kind]) -> None:
        await targets.configure(self._store, kinds)
        for name, backlog in (await outbox.backlogs(self._store, "pending")).items():
            if name not in kinds:
                log.warning(
                    "alerts are waiting for a target that is no longer configured",
                    webhook=name,
                    alerts=backlog.alerts,
                )

    async def _raise_periodic_alerts(self) -> None:
        while True:
            with suppress(StoreError):  # The store reports it, and the next check makes up for it.
                policy = self._policy
                if policy.targets and await self._periodic.check(policy, self._consoles()):
                    self._wake_workers()
            await self._store.clock.sleep(CHECK_EVERY_S)

    def _wake_workers(self) -> None:
        for target in self._policy.targets:
            self._store.outbox_event(target.name).set()
