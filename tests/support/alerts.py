"""A real store under an alert policy, with time and consoles in the test's hands."""

import asyncio
from contextlib import asynccontextmanager, suppress
from itertools import count
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from oopswatch.alerts.dispatcher import Dispatcher
from oopswatch.alerts.metrics import AlertMetrics
from oopswatch.alerts.periodic import PeriodicAlerts
from oopswatch.alerts.policy import Policy
from oopswatch.alerts.settings import AlertSettings, WebhookSettings
from oopswatch.store.alerting import deliveries, outbox
from oopswatch.store.db.paging import Window
from oopswatch.store.queries import bugs
from tests.support.clock import FastForwardClock
from tests.support.stores import crash, decide, open_store, put
from tests.support.waiting import DEADLINE_S

PAGE = "https://oops.example.org"

_offsets = count()


class AlertQueue:
    """Raises alerts and delivers none: `sent` empties the outbox."""

    def __init__(self, store, policy, clock):
        self.store, self.policy, self.clock, self.consoles = store, policy, clock, []
        self.periodic = PeriodicAlerts(store)

    async def see(self, *title_and_aliases, offset=None, machine=None, **fields):
        """Store a crash, and return the events that it raised."""
        offset = next(_offsets) if offset is None else offset
        seen = crash(*title_and_aliases, **fields)
        self.bug = (await put(self.store, seen, offset, machine=machine)).bug
        return [alert.event for alert in await self.sent()]

    async def wait(self, seconds):
        """Let time pass, and return the alerts that it raised."""
        self.clock.skip(seconds)
        await self.periodic.check(self.policy, self.consoles)
        return await self.sent()

    async def triage(self, name, ago_s=0, **options):
        """Make a decision about the bug that was seen last."""
        clock = SimpleNamespace(now=lambda: self.clock.now() - ago_s)
        return (await getattr(decide(self.store, clock), name)([self.bug.id], **options)).bugs[0]

    async def sent(self):
        alerts = []
        for target in self.policy.targets:
            while pending := await outbox.next_for(self.store, target.name):
                await outbox.note_attempt(self.store, pending.id, "delivered", "", 0)
                alerts.append(pending.alert)
        return alerts


@asynccontextmanager
async def open_queue(folder, alerts=None, **webhook):
    webhooks = [WebhookSettings(**{"url": "http://127.0.0.1/"} | webhook)]
    policy, clock = Policy(webhooks, AlertSettings(**alerts or {})), FastForwardClock()
    async with open_store(folder, policy, clock=clock) as store:
        await bugs.set_page_url(store, PAGE)
        yield AlertQueue(store, policy, clock)


class Alerting:
    """A store and a running dispatcher, joined as the daemon joins them."""

    def __init__(self, store, registry, clock):
        self.store, self.registry, self.clock = store, registry, clock
        self.consoles, self.health = [], store.health
        metrics = AlertMetrics(registry, store)
        self.dispatcher = Dispatcher(store, metrics, lambda: self.consoles)

    async def see(self, *title_and_aliases, machine=None, **fields):
        seen = crash(*title_and_aliases, **fields)
        return await put(self.store, seen, next(_offsets), machine=machine)

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"oopswatch_{name}", {"target": "webhook"} | labels)

    async def deliveries(self, state=None, **filters):
        """In the order raised."""
        return (await deliveries.find(self.store, state, Window(1_000), **filters)).items[::-1]

    async def reach(self, state, count=1, *, attempts=0, skipping_s=0):
        """The deliveries in a state, once there are enough. Time can be hurried meanwhile."""
        async with asyncio.timeout(DEADLINE_S):
            while True:
                found = [each for each in await self.deliveries(state) if each.attempts >= attempts]
                if len(found) >= count:
                    return found
                self.clock.skip(skipping_s)
                await asyncio.sleep(0.002)


@asynccontextmanager
async def alerting(folder, *targets, clock=None, **settings):
    policy = Policy(targets, AlertSettings(**settings))
    registry, clock = CollectorRegistry(), clock or FastForwardClock()
    async with open_store(folder, policy, registry, clock=clock) as store:
        await bugs.set_page_url(store, PAGE)
        running = Alerting(store, registry, clock)
        running.dispatcher.apply(policy)
        task = asyncio.create_task(running.dispatcher.run())
        try:
            yield running
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
