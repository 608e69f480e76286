"""What a person may ask about bugs and their crashes."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from oopswatch.fixes import Fix, likely_fix
from oopswatch.fixes.git import Repository, TreeError
from oopswatch.kernel import Crash
from oopswatch.operations.storage import Storage
from oopswatch.runtime.clock import Clock
from oopswatch.store import Bug, StoreError, UnknownId, triage
from oopswatch.store.db.paging import Page, Window
from oopswatch.store.queries import breakdowns, bugs, reports, search
from oopswatch.store.queries.breakdowns import Neighbours, Occurrence, Period
from oopswatch.store.queries.bugs import Match
from oopswatch.store.queries.filters import ANY, Filter
from oopswatch.store.queries.search import Found, Order, Within
from oopswatch.store.records import BugState
from oopswatch.store.triage import Change, related
from oopswatch.store.triage.related import Duplicate
from oopswatch.symbols import FileAt, SourceView
from oopswatch.upstream import Seen
from oopswatch.upstream.report import MAX_NAMES

Viewer = Callable[[Crash, FileAt | None], Awaitable[SourceView]]
"""Looks up a crash's source, for as long as its caller can wait."""

_CANDIDATES_NAMED = 5


class ReportPruned(UnknownId):
    """The crash is counted, but its text is no longer kept."""


class Details(NamedTuple):
    """What is shown of a bug besides its record."""

    crash: Crash | None
    """The latest that matches the filter, and still has its report."""
    within: Within | None
    lists: dict[str, Page[Any]]
    """The start of each breakdown, by its name."""
    first_kernel: str | None
    namesakes: list[Bug]
    duplicates: list[Duplicate]
    history: list[Change]
    likely_fix: Fix | None


@dataclass(frozen=True, slots=True)
class Bugs:
    """The queries. Only `look_up`, `get` and `crash` take an id as a person typed it."""

    _store: Storage
    _clock: Clock
    _tree: Path | None

    async def look_up(self, prefix: str) -> Match:
        """The one bug or crash whose id starts so. A merged bug's id leads to where it went."""
        read = self._store.read
        matches = await read(bugs.look_up, prefix.lower(), _CANDIDATES_NAMED) if prefix else []
        if not matches:
            raise UnknownId(f"no bug or crash has the id {prefix!r}")
        if len(matches) > 1:
            raise UnknownId(f"several ids start with {prefix}: {', '.join(m.id for m in matches)}")
        return matches[0]

    async def get(self, prefix: str) -> Bug:
        """The bug whose id, or that of one of its crashes, starts so."""
        return (await self.look_up(prefix)).bug

    async def crash(self, prefix: str) -> tuple[Bug, Crash]:
        """The crash whose id starts so, after its bug."""
        match = await self.look_up(prefix)
        if not match.is_crash:
            raise UnknownId(f"{prefix} is a bug, not a crash")
        if match.crash is None:
            raise ReportPruned(f"the report was pruned; its crash is counted in bug {match.bug.id}")
        return match.bug, match.crash

    async def source(self, crash: Crash, view: Viewer) -> SourceView:
        """A crash's source lines. The crash keeps those that it lacked, if it can be written."""
        seen = await view(crash, partial(_file_at, self._tree) if self._tree else None)
        if (seen.crash.frames, seen.crash.traces) != (crash.frames, crash.traces):
            with suppress(StoreError):
                await self._store.write(reports.amend, crash, seen.crash)
        return seen

    async def find(
        self, wanted: Filter, state: BugState | None, order: Order, window: Window
    ) -> Found:
        """A page of the bugs that match, and how many match in each state."""
        return await self._store.read(search.find, wanted, state, order, window)

    async def choices(self) -> dict[str, list[str]]:
        """The kinds and the subsystems of which there are bugs."""
        return await self._store.read(search.choices)

    async def crashes(self, bug: Bug | None, wanted: Filter, window: Window) -> Page[Occurrence]:
        """A page of one bug's crashes or of all, the latest first."""
        return await self._store.read(breakdowns.crashes, bug.id if bug else None, window, wanted)

    async def neighbours(self, crash: Crash, wanted: Filter = ANY) -> Neighbours:
        """The crashes of the same bug just before and after this one."""
        return await self._store.read(breakdowns.neighbours, str(crash.id), wanted)

    async def breakdown(self, bug: Bug, name: str, window: Window) -> Page[Any]:
        """A bug's crashes counted by `consoles`, `machines`, `kernels`, `tests` or `titles`."""
        return await self._store.read(breakdowns.LISTS[name], bug.id, window)

    async def activity(self, bug: Bug) -> dict[str, list[Period]]:
        """A bug's crashes in each of the last `hours` and `days`."""
        return await self._store.read(breakdowns.activity, bug.id, self._clock.now())

    async def trends(self, listed: Sequence[Bug], steps: str) -> dict[str, list[int]]:
        """By bug id, the counts of `activity` in `hours` or in `days`."""
        ids, span = [bug.id for bug in listed], breakdowns.SPANS[steps]
        return await self._store.read(breakdowns.trends, ids, span, self._clock.now())

    async def history(self, bug: Bug) -> list[Change]:
        """What was decided about a bug, the latest first."""
        return await self._store.read(triage.history, bug.id)

    async def namesakes(self, bug: Bug) -> list[Bug]:
        """The other bugs that have this one's title."""
        return await self._store.read(related.namesakes, bug.id)

    async def duplicates(self, bug: Bug) -> list[Duplicate]:
        """The bugs whose stacks are most like this one's."""
        return await self._store.read(related.likely_duplicates, bug.id)

    async def details(self, bug: Bug, rows: int, wanted: Filter = ANY) -> Details:
        """All about one bug, with so many `rows` of each breakdown."""
        read = self._store.read
        crash = await read(breakdowns.latest_report, bug.id, wanted)
        return Details(
            crash,
            (await read(search.counts_within, [bug.id], wanted)).get(bug.id),
            {name: await self.breakdown(bug, name, Window(rows)) for name in breakdowns.LISTS},
            await read(breakdowns.first_kernel, bug.id),
            await self.namesakes(bug),
            await self.duplicates(bug),
            await self.history(bug),
            await self.likely_fix(crash),
        )

    async def likely_fix(self, crash: Crash | None) -> Fix | None:
        """The commit of the configured tree that quotes this crash, and that its kernel lacks."""
        return await likely_fix(self._tree, crash)

    async def seen(self, bug: Bug) -> Seen:
        """How often and where a bug was seen, for a report to the kernel's developers."""
        consoles = await self.breakdown(bug, "consoles", Window(MAX_NAMES))
        tests = await self.breakdown(bug, "tests", Window(MAX_NAMES))
        return Seen.of_bug(bug.to_dict())._replace(
            console_names=[each.host or each.source for each in consoles.items],
            tests=[each.test for each in tests.items],
        )


def _file_at(tree: Path, revision: str, file: str) -> str | None:
    with suppress(TreeError):
        return Repository(tree).file_at(revision, file)
    return None
