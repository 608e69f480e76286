"""What the pages and the API both do with the store and the consoles."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

from aiohttp import web

from oopswatch.consoles import tails
from oopswatch.consoles.status import ConsoleStatus, matching
from oopswatch.kernel import Crash
from oopswatch.runtime.clock import Clock
from oopswatch.store import Bug, Store, triage
from oopswatch.store.alerting import deliveries, outbox
from oopswatch.store.alerting.deliveries import Delivery
from oopswatch.store.db import paging
from oopswatch.store.db.paging import Page, Window
from oopswatch.store.queries import breakdowns, search
from oopswatch.store.queries.breakdowns import Occurrence
from oopswatch.store.triage import TriageResult
from oopswatch.upstream import Seen, UpstreamReport, upstream_report
from oopswatch.upstream.report import MAX_NAMES
from oopswatch.web.decisions import Decision, Mute
from oopswatch.web.errors import RequestError
from oopswatch.web.inputs import ConsoleQuery, CrashQuery, DeliveryQuery


class Decided(NamedTuple):
    """What a decision did, and why that may not be what was meant."""

    outcome: TriageResult
    warning: str | None = None


@dataclass(frozen=True, slots=True)
class Backend:
    """The daemon as a request sees it. Asking for what does not exist raises RequestError."""

    store: Store
    consoles: Callable[[], Sequence[ConsoleStatus]]
    problems: Callable[[], list[str]]
    clock: Clock

    async def bug(self, bug_id: str) -> Bug:
        """The bug with this id, or the one that it was merged into."""
        bug = await self.store.read(search.by_id, bug_id)
        if bug is None:
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such bug.")
        return bug

    async def crash(self, crash_id: str) -> tuple[Bug, Crash]:
        """The bug and the report of the one crash whose id starts like this."""
        match = await self.store.read(search.by_crash_id, crash_id)
        if match is None:
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such crash, or it was pruned.")
        if match.crash is None:
            message = f"The report of this crash was pruned. It is counted in bug {match.bug.id}."
            raise RequestError(HTTPStatus.GONE, message)
        return match.bug, match.crash

    async def find_crashes(
        self, bug_id: str | None, query: CrashQuery
    ) -> tuple[Bug | None, Page[Occurrence]]:
        """A page of crashes, after their bug if the address or the query names one."""
        bug_id = bug_id or query.bug
        bug = await self.bug(bug_id) if bug_id else None
        wanted = query.filter(self.clock.now())
        return bug, await self.store.read(
            breakdowns.crashes, bug.id if bug else None, query.window, wanted
        )

    async def upstream_report(self, bug: Bug, crash: Crash) -> UpstreamReport:
        """The mail that reports a crash to the kernel's developers."""
        consoles = await self.store.read(breakdowns.consoles, bug.id, Window(MAX_NAMES))
        tests = await self.store.read(breakdowns.tests, bug.id, Window(MAX_NAMES))
        seen = Seen.of_bug(bug.to_dict())._replace(
            console_names=[each.host or each.source for each in consoles.items],
            tests=[each.test for each in tests.items],
        )
        kernel_map = self.store.parser.settings.get("kernel_map")
        return await asyncio.to_thread(upstream_report, crash, seen, kernel_map=kernel_map)

    async def decide(self, decision: Decision, ids: Sequence[str]) -> Decided:
        """Apply a decision to these bugs, and to the further ones that it names."""
        outcome = await self.store.write(decision.apply, [*ids, *decision.bugs], self.clock.now())
        if isinstance(decision, Mute) and not await self._has_labels(decision.labels):
            labels = " ".join(map("=".join, decision.labels.items()))
            return Decided(outcome, f"No console has {labels} so far, so this mutes nothing yet.")
        return Decided(outcome)

    async def undo(self, change: str) -> TriageResult:
        """Take back the change with this number."""
        if not (change.isascii() and change.isdigit() and len(change) < 19):
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such change.")
        return await self.store.write(triage.undo, int(change), self.clock.now())

    async def all_consoles(self, query: ConsoleQuery) -> Sequence[ConsoleStatus]:
        """The watched consoles, and the retired ones if the query asks, as that reads the disk."""
        watched = self.consoles()
        if not query.retired:
            return watched
        return [*watched, *await asyncio.to_thread(tails.retired, self.store.folder, watched)]

    async def find_consoles(
        self,
        consoles: Sequence[ConsoleStatus],
        query: ConsoleQuery,
        state_of: Callable[[ConsoleStatus], str],
    ) -> tuple[Page[ConsoleStatus], Counter[str]]:
        """A page of the consoles that match, and how many match in each state."""
        found = await asyncio.to_thread(matching, consoles, query.q)
        wanted = [
            console
            for console in found
            if query.state in (None, state_of(console), console.condition)
        ]
        page = paging.cut(wanted, lambda console: console.rank, query.window)
        return page, Counter(map(state_of, found))

    async def console(self, name: str) -> ConsoleStatus:
        """The watched or retired console with this source or name."""
        status = await self._find_console(name)
        if status is None:
            message = "No such console is being watched, and none of its output is kept."
            raise RequestError(HTTPStatus.NOT_FOUND, message)
        return status

    async def has_console(self, crash: Crash | None) -> bool:
        """Whether a crash's console has a page. That of an imported log has none."""
        return bool(crash and crash.source and await self._find_console(crash.source))

    async def tail(self, console: ConsoleStatus, lines: int) -> list[str]:
        """A console's last lines."""
        return await asyncio.to_thread(tails.last_lines, self.store.folder, console.source, lines)

    async def find_deliveries(self, query: DeliveryQuery) -> Page[Delivery]:
        """A page of the deliveries that match."""
        only = query.model_dump(include={"target", "digest", "bug"})
        return await self.store.read(deliveries.find, query.state, query.window, **only)

    async def resend(self, alert_id: str) -> tuple[Delivery, bool]:
        """Queue an alert again if it was refused. Returns it, and whether it was."""
        was_refused = await self.store.write(outbox.resend, alert_id, self.clock.now())
        delivery = await self.store.read(deliveries.by_id, alert_id)
        if delivery is None:
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such delivery.")
        self.store.outbox_event(delivery.webhook).set()
        return delivery, was_refused

    async def resend_all(self) -> int:
        """Queue every refused alert again, except those that run a command. Returns how many."""
        resent = await self.store.write(outbox.resend_all)
        for target in await self.store.read(deliveries.targets):
            self.store.outbox_event(target.name).set()
        return resent

    async def retry(self, target: str) -> int:
        """End the wait of a target's pending alerts. Returns how many there are."""
        if all(each.name != target for each in await self.store.read(deliveries.targets)):
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such target.")
        waiting = await self.store.write(outbox.retry_now, target)
        self.store.outbox_event(target).set()
        return waiting

    async def _find_console(self, name: str) -> ConsoleStatus | None:
        return await asyncio.to_thread(tails.find, self.store.folder, self.consoles(), name)

    async def _has_labels(self, labels: dict[str, str]) -> bool:
        """Whether a console has all these labels, or had them when it crashed."""
        if not labels or any(labels.items() <= each.labels.items() for each in self.consoles()):
            return True
        return await self.store.read(search.has_labels, labels)


BACKEND = web.AppKey("backend", Backend)
