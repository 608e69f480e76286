"""What the pages and the API both do."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from sqlite3 import Connection

from oopswatch.kernel import Crash
from oopswatch.store import Bug, Store
from oopswatch.store import triage as decisions
from oopswatch.store.alerting import deliveries, outbox
from oopswatch.store.alerting.deliveries import Delivery
from oopswatch.store.consoles import snapshot, tails
from oopswatch.store.consoles.snapshot import Console
from oopswatch.store.db import paging
from oopswatch.store.db.paging import Page
from oopswatch.store.queries import search
from oopswatch.web.errors import RequestError
from oopswatch.web.inputs import ConsoleQuery, MuteTerms, TailQuery

Change = Callable[[Connection, str], Bug | None]

CHANGES: dict[str, Change] = {
    "unmute": decisions.unmute,
    "resolve": decisions.resolve,
    "reopen": decisions.reopen,
}
"""What can be done to a bug, apart from `muting`, which has terms."""


def muting(terms: MuteTerms) -> Change:
    """The change that mutes a bug on these terms."""
    now, for_s, labels = time.time(), terms.for_s, terms.labels
    return lambda db, bug_id: decisions.mute(db, bug_id, now, for_s=for_s, labels=labels)


@dataclass(frozen=True, slots=True)
class Triage:
    """The store and the consoles, for a request to use. What does not exist is a RequestError."""

    store: Store
    statuses: Callable[[], Sequence[snapshot.Status]]

    async def bug(self, bug_id: str) -> Bug:
        """The bug with this id."""
        return _known(await self.store.read(search.by_id, bug_id))

    async def crash(self, crash_id: str) -> tuple[Bug, Crash]:
        """The crash with this id, after its bug."""
        match = await self.store.read(search.by_crash_id, crash_id)
        if match is None:
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such crash, or it was pruned.")
        if match.crash is None:
            message = f"The report of this crash was pruned. It is counted in bug {match.bug.id}."
            raise RequestError(HTTPStatus.GONE, message)
        return match.bug, match.crash

    async def change(self, bug_id: str, change: Change) -> Bug:
        """Make a change, and give the bug as it is then."""
        return _known(await self.store.write(change, bug_id))

    async def consoles(
        self, query: ConsoleQuery
    ) -> tuple[Page[Console], dict[snapshot.State, int]]:
        """A page of the consoles that match, and how many match in each state."""
        found = await asyncio.to_thread(
            snapshot.matching, map(Console.of, self.statuses()), query.q
        )
        states = dict.fromkeys(snapshot.STATES, 0) | Counter(console.state for console in found)
        wanted = [console for console in found if query.state in (None, console.state)]
        return paging.cut(wanted, lambda console: console.rank, query.window), states

    async def tail(self, query: TailQuery) -> tuple[Console, list[str]]:
        """A console and its last lines. Only a watched console's file is ever opened."""
        status = snapshot.named(self.statuses(), query.console)
        if status is None:
            raise RequestError(HTTPStatus.NOT_FOUND, "No such console is being watched now.")
        lines = await asyncio.to_thread(
            tails.last_lines, self.store.folder, status.source, query.lines
        )
        return Console.of(status), lines

    async def resend(self, alert_id: str) -> Delivery:
        """Queue a refused alert again."""
        was_refused = await self.store.write(outbox.resend, alert_id)
        delivery = await self.store.read(deliveries.by_id, alert_id)
        if delivery is None:
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such delivery.")
        if not was_refused:
            message = f"Only a refused alert can be sent again, and this one is {delivery.state}."
            raise RequestError(HTTPStatus.CONFLICT, message)
        self.store.outbox_event(delivery.webhook).set()
        return delivery

    async def resend_all(self) -> int:
        """Queue every refused alert again. Returns how many."""
        webhooks = await self.store.read(outbox.backlogs, "refused")
        resent = await self.store.write(outbox.resend_all)
        for webhook in webhooks:
            self.store.outbox_event(webhook).set()
        return resent


def _known(bug: Bug | None) -> Bug:
    if bug is None:
        raise RequestError(HTTPStatus.NOT_FOUND, "There is no such bug.")
    return bug
