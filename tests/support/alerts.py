"""A real store under an alert policy, with time and consoles in the test's hands."""

import time
from contextlib import asynccontextmanager
from itertools import count

from oopswatch.alerts.periodic import PeriodicAlerts
from oopswatch.alerts.policy import Policy
from oopswatch.alerts.settings import AlertSettings, WebhookSettings
from oopswatch.store.alerting import outbox
from oopswatch.store.queries import bugs
from tests.support.stores import crash, open_store, put

PAGE = "https://oops.example.org"


class Desk:
    """Nothing is posted: `sent` empties the outbox."""

    _offsets = count()

    def __init__(self, store, policy):
        self.store, self.policy = store, policy
        self.consoles, self._ahead_s, self.clock_error_s = [], 0, 0
        self.periodic = PeriodicAlerts(store, lambda: self.consoles, self, lambda: self._ahead_s)

    def now(self):
        return time.time() + self._ahead_s + self.clock_error_s

    async def see(self, *title_and_aliases, offset=None, **fields):
        """Store a crash, and return the events that it raised."""
        offset = next(self._offsets) if offset is None else offset
        self.bug = (await put(self.store, crash(*title_and_aliases, **fields), offset)).bug
        return [alert.event for alert in await self.sent()]

    async def wait(self, seconds):
        """Let time pass, and return the alerts that it raised."""
        self._ahead_s += seconds
        await self.periodic.make_round(self.policy.webhooks, self.policy.settings)
        return await self.sent()

    async def triage(self, change, *arguments, **options):
        """Apply one of store.triage's changes to the bug that was seen last."""
        return await self.store.write(change, self.bug.id, *arguments, **options)

    async def sent(self):
        alerts = []
        for webhook in self.policy.webhooks:
            while pending := await self.store.read(outbox.next_for, webhook.name):
                await self.store.write(outbox.note_attempt, pending.id, "delivered", "", 0)
                alerts.append(pending.alert)
        return alerts


@asynccontextmanager
async def open_desk(folder, alerts=None, **webhook):
    webhooks = [WebhookSettings(**{"url": "http://127.0.0.1/"} | webhook)]
    policy = Policy(webhooks, AlertSettings(**alerts or {}))
    async with open_store(folder, policy) as store:
        await store.write(bugs.set_page_url, PAGE)
        yield Desk(store, policy)
