"""The alerts that time raises, and no crash: digests, reminders and sources that stay down."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from sqlite3 import Connection

from oopswatch.alerts import digests
from oopswatch.alerts.delivery import Clock
from oopswatch.alerts.downtime import Downtime, Outage, key_of
from oopswatch.alerts.formats import Format
from oopswatch.alerts.settings import AlertSettings, WebhookSettings
from oopswatch.store import Alert, Store, StoreError
from oopswatch.store.alerting import outages, outbox, reminders
from oopswatch.store.consoles.snapshot import Status
from oopswatch.store.db.codec import to_rfc3339
from oopswatch.store.queries import bugs

ROUND_S = 1.0
"""How late any of these alerts can be."""


class PeriodicAlerts:
    """Makes its round every second. What it misses in one, it finds in the next."""

    def __init__(
        self,
        store: Store,
        consoles: Callable[[], Iterable[Status]],
        clock: Clock | None = None,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self._store, self._consoles = store, consoles
        self._clock, self._monotonic = clock or Clock(), monotonic
        self._downtime = Downtime()
        self._formats: dict[str, Format] = {}

    async def run(self, webhooks: Sequence[WebhookSettings], settings: AlertSettings) -> None:
        """Go round until cancelled. It can then be run again, with other settings."""
        while True:
            with suppress(StoreError):  # The store logs it, and health shows it.
                await self.make_round(webhooks, settings)
            await self._clock.sleep(ROUND_S)

    async def make_round(
        self, webhooks: Sequence[WebhookSettings], settings: AlertSettings
    ) -> None:
        """Raise whatever has fallen due."""
        if not webhooks:
            return
        now = self._clock.now()
        self._formats = {webhook.name: webhook.chosen_format for webhook in webhooks}
        await self._check_sources(webhooks, settings.source_down_after_s, now)
        if await self._store.read(reminders.any_due, now):
            self._wake(await self._store.write(_remind, webhooks, now))
        held = await self._store.read(outbox.backlogs, "held")
        for webhook in webhooks:
            backlog = held.get(webhook.name)
            # The distance, so that a clock that was set back holds nothing for long.
            if backlog and abs(now - backlog.oldest_raised_at) >= webhook.storm_window_s:
                await self._send_held(webhook.name)

    async def flush(self) -> None:
        """Raise every digest now, because no more crashes will come."""
        with suppress(StoreError):
            while held := await self._store.read(outbox.backlogs, "held"):
                for target in held:
                    await self._send_held(target)

    async def _send_held(self, target: str) -> None:
        target_format = self._formats.get(target, "json")
        await self._store.write(digests.send_held, target, target_format, self._clock.now())
        self._wake([target])

    async def _check_sources(
        self, webhooks: Sequence[WebhookSettings], grace_s: float, now: float
    ) -> None:
        announced = await self._store.read(outages.announced)
        overdue, ended = self._downtime.look(
            self._consoles(), announced, grace_s, self._monotonic()
        )
        if ended:
            await self._store.write(outages.end, ended)
        if overdue:
            self._wake(await self._store.write(_announce_outages, overdue, webhooks, now))

    def _wake(self, targets: Iterable[str]) -> None:
        for target in targets:
            self._store.outbox_event(target).set()


def _announce_outages(
    db: Connection,
    overdue: Iterable[Outage],
    webhooks: Sequence[WebhookSettings],
    now: float,
) -> set[str]:
    targets, page = set(), bugs.page_url(db)
    for console, since in overdue:
        outages.begin(db, key_of(console))
        source = {
            "name": console.name,
            "labels": dict(console.labels),
            "reason": console.reason,
            "since": to_rfc3339(since),
            "url": page and f"{page}consoles",
        }
        for webhook in webhooks:
            if "source.down" in webhook.events and webhook.admit_console(console.labels):
                content = {"bug": None, "crash": None, "source": source}
                outbox.add(db, Alert(webhook.name, "source.down", content, webhook.pace), None, now)
                targets.add(webhook.name)
    return targets


def _remind(db: Connection, webhooks: Sequence[WebhookSettings], now: float) -> set[str]:
    wanting = {each.name: each for each in webhooks if "bug.reminder" in each.events}
    targets = set()
    for target, bug, repeats, crash in reminders.take_due(db, now):
        is_muted = crash and any(mute.covers(crash.labels) for mute in bug.mutes)
        if target in wanting and bug.state == "open" and not is_muted:
            content = {"bug": bug.to_dict(), "crash": crash and crash.to_dict(), "repeats": repeats}
            alert = Alert(target, "bug.reminder", content, wanting[target].pace)
            outbox.add(db, alert, bug.id, now)
            targets.add(target)
    return targets
