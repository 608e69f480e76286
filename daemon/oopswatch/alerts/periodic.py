"""The alerts that time raises, rather than a crash: digests, reminders, outages and recoveries."""

import asyncio
import html
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from oopswatch.alerts.formats import Format
from oopswatch.alerts.message import entry_lines, urgency_rank
from oopswatch.alerts.policy import Policy, crash_content
from oopswatch.alerts.settings import TargetSettings
from oopswatch.alerts.text import how_many_fit
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store import (
    Alert,
    Store,
    bugs,
    digests,
    faults,
    outages,
    outbox,
    reminders,
    storable,
)

MAX_DIGEST_PARTS = 12
"""Room for 500 long titles in any chat service. More messages would be a storm of their own."""

RECOVERED_S = 5.0
"""A source must be back this long, since one that connects and is dropped at once is still down."""

FORGOTTEN_S = 600.0
"""A source that is not listed for this long was removed, and is not just waiting to be found."""

REPEAT_OUTAGE_S = 1_200.0
"""How often an outage is sent again to a service whose alerts expire. Two in a row may be lost."""

_NO_SOURCE: outages.Record = {"labels": {}, "reason": None, "since": None, "url": None}


@dataclass(slots=True)
class _Outage:
    since: float
    """When the source first went down, in Unix seconds. The other times are monotonic."""
    noticed_at: float
    last_down_at: float


class PeriodicAlerts:
    """Queues whatever has fallen due. What one check misses, the next one finds."""

    def __init__(self, store: Store) -> None:
        self._store, self._clock, self._folding = store, store.clock, asyncio.Lock()
        self._outages: dict[str, _Outage] = {}

    async def check(self, policy: Policy, consoles: Iterable[ConsoleStatus]) -> bool:
        """Queue the alerts that are due, and return whether there may have been any."""
        return any(
            [
                await self._check_sources(policy, consoles),
                await self._remind(policy.targets),
                await self._end_faults(policy),
                await self.send_digests(policy.targets),
                await self._resolve_digests(policy.targets),
            ]
        )

    async def send_digests(self, targets: Sequence[TargetSettings], *, early: bool = False) -> bool:
        """Queue each digest whose window is over, or all if `early`. Returns whether any was."""
        store, was_sent = self._store, False
        async with self._folding:
            now, held = self._clock.now(), await outbox.backlogs(store, "held")
            for target in (each for each in targets if each.name in held):
                window_s = target.rate_limit.window_s if target.rate_limit and not early else 0
                # The distance, so that a clock that was set back holds nothing for long.
                if abs(now - held[target.name].oldest_raised_at) >= window_s:
                    entries = await digests.held(store, target.name)
                    split = _split_digest(target.chosen_format, [entry for entry, _ in entries])
                    parts = [[entries[index] for index in part] for part in split]
                    await digests.fold(store, target.name, parts, now)
                    was_sent = True
        return was_sent

    async def _resolve_digests(self, targets: Sequence[TargetSettings]) -> bool:
        """A digest of outages is one incident, which ends when the last of its sources is back."""
        was_sent = False
        for target in (each for each in targets if each.chosen_format.resolves):
            for digest_id in await outages.ended_digests(self._store, target.name):
                source = {"name": digest_id, **_NO_SOURCE}
                alert = Alert(target.name, "source.up", _source_content(source))
                await outbox.add(self._store, alert, None, self._clock.now())
                was_sent = True
        return was_sent

    async def _remind(self, targets: Sequence[TargetSettings]) -> bool:
        now = self._clock.now()
        if due := await reminders.due(self._store, now):
            alerts = {key: _reminder(targets, reminder) for key, reminder in due.items()}
            await reminders.settle(self._store, alerts, now)
        return bool(due)

    async def _end_faults(self, policy: Policy) -> bool:
        now = self._clock.now()
        before = now - policy.settings.fault_quiet_s
        asking = {each.name: each for each in policy.targets if "machine.recovered" in each.events}
        if quiet := await faults.quiet_machines(self._store, before):
            alerts = [
                Alert(
                    name,
                    "machine.recovered",
                    _machine_content(machine, labels),
                    asking[name].rate_limit,
                )
                for (name, machine), labels in quiet.items()
                if name in asking
            ]
            await faults.end(self._store, quiet, alerts, before, now)
        return bool(quiet)

    async def _check_sources(self, policy: Policy, consoles: Iterable[ConsoleStatus]) -> bool:
        store, now, targets = self._store, self._clock.now(), policy.targets
        announced = await outages.announced(store)
        overdue, ended = self._follow(consoles, announced, policy.settings.source_down_after_s)
        page = await bugs.page_url(store) if overdue else None
        down = {key: self._record(key, console, page) for key, console in overdue.items()}
        alerts = [alert for key in ended for alert in _source_up(targets, announced[key].record)]
        alerts += [alert for record in down.values() for alert in _source_down(targets, record)]
        if expiring := [each for each in targets if each.chosen_format.expires]:
            for key, (record, sent_at) in announced.items():
                if key not in ended and abs(now - sent_at) >= REPEAT_OUTAGE_S:
                    down[key] = record
                    alerts += _source_down(expiring, record)
        if down or ended:
            await outages.update(store, down, ended, alerts, now)
        return bool(down or ended)

    def _follow(
        self, consoles: Iterable[ConsoleStatus], announced: Collection[str], grace_s: float
    ) -> tuple[dict[str, ConsoleStatus], set[str]]:
        """The sources to announce as down, and the announced ones whose outage is over."""
        known, now = self._outages, self._clock.monotonic()
        for key in announced:  # After a restart, only the store knows of these.
            known.setdefault(key, _Outage(0, now, now))
        listed = {_key(c): c for c in consoles if c.state == "down" or _key(c) in known}
        overdue = {}
        for key, console in listed.items():
            outage = known.setdefault(key, _Outage(console.since, now, now))
            if console.state in ("down", "starting"):
                outage.last_down_at = now
            is_overdue = console.state == "down" and now - outage.noticed_at >= grace_s
            if is_overdue and key not in announced:
                overdue[key] = console
        over = {
            key
            for key, outage in known.items()
            if now - outage.last_down_at >= (RECOVERED_S if key in listed else FORGOTTEN_S)
        }
        for key in over:
            del known[key]
        return overdue, over.intersection(announced)

    def _record(self, key: str, console: ConsoleStatus, page: str | None) -> outages.Record:
        return {
            "name": console.name,
            "labels": dict(console.labels),
            "reason": console.reason,
            "since": to_rfc3339(self._outages[key].since),
            "url": page and f"{page}consoles",
        }


def _key(console: ConsoleStatus) -> str:
    return console.source if console.source.isascii() else storable(console.source)


def _machine_content(machine: str, labels: dict[str, str]) -> dict[str, object]:
    return {"bug": None, "crash": None, "machine": machine, "labels": labels}


def _source_content(source: outages.Record) -> dict[str, object]:
    return {"bug": None, "crash": None, "source": source}


def _source_down(targets: Sequence[TargetSettings], source: outages.Record) -> Iterator[Alert]:
    for target in targets:
        is_wanted = "source.down" in target.events and not target.files_tickets
        if is_wanted and target.admits_console(source["labels"]):
            # A digest is not sent again, so it would expire while the source is still down.
            rate_limit = None if target.chosen_format.expires else target.rate_limit
            yield Alert(target.name, "source.down", _source_content(source), rate_limit)


def _source_up(targets: Sequence[TargetSettings], source: outages.Record) -> Iterator[Alert]:
    content = _source_content(source)
    for target in (each for each in targets if each.admits_console(source["labels"])):
        if target.chosen_format.resolves and "source.down" in target.events:
            yield Alert(target.name, "source.up", content)  # In a digest it would resolve nothing.
        elif "source.up" in target.events:
            yield Alert(target.name, "source.up", content, target.rate_limit)


def _reminder(targets: Sequence[TargetSettings], reminder: reminders.Reminder) -> Alert | None:
    name, bug, repeats, crash, machine = reminder
    target = next((each for each in targets if each.name == name), None)
    is_muted = crash and any(mute.covers(crash.labels) for mute in bug.mutes)
    if not target or "bug.reminder" not in target.events or bug.state != "open" or is_muted:
        return None
    content = crash_content(bug, crash, machine) | {"repeats": repeats}
    return Alert(name, "bug.reminder", content, target.rate_limit)


def _split_digest(service: Format, entries: Sequence[digests.DigestEntry]) -> list[list[int]]:
    """The indexes of each message's entries."""
    rest = list(range(len(entries)))
    if service.resolves:  # Outages go apart, so that their end resolves no bug's incident.
        down = [index for index in rest if entries[index]["event"] == "source.down"]
        return list(filter(None, [down, sorted({*rest} - {*down})]))
    if service.digest_bytes is None:
        return [rest]
    rest.sort(key=lambda index: urgency_rank(entries[index]))
    # No service's escaping makes a line longer than this does.
    lines = [html.escape(line) for line in entry_lines([entries[index] for index in rest])]
    parts: list[list[int]] = []
    while rest and len(parts) < MAX_DIGEST_PARTS - 1:
        fitting = how_many_fit(lines, service.digest_bytes)
        parts.append(rest[:fitting])
        rest, lines = rest[fitting:], lines[fitting:]
    return list(filter(None, [*parts, rest]))
