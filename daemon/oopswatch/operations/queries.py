"""What a person may ask about bugs and their crashes, one by one and all together."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from oopswatch.fixes import Fix, likely_fix
from oopswatch.fixes.git import Repository, TreeError
from oopswatch.kernel import Crash
from oopswatch.store import (
    ANY,
    Bug,
    Client,
    Filter,
    Page,
    StoreError,
    UnknownId,
    Window,
    bad_hardware,
    breakdowns,
    bugs,
    changes,
    related,
    reports,
    search,
    stats,
)
from oopswatch.symbols import FileAt, SourceView
from oopswatch.upstream import Seen
from oopswatch.upstream.report import MAX_NAMES

Viewer = Callable[[Crash, FileAt | None], Awaitable[SourceView]]
"""Looks up a crash's source, for as long as its caller can wait."""


class ReportPruned(UnknownId):
    """The crash is counted, but its text is no longer kept."""


class Details(NamedTuple):
    """What is shown of a bug besides its record."""

    crash: Crash | None
    """The latest that matches the filter, and still has its report."""
    within: search.Within | None
    lists: dict[str, Page[Any]]
    """The start of each breakdown, by its name."""
    first_kernel: str | None
    namesakes: list[Bug]
    duplicates: list[related.Duplicate]
    history: list[changes.Change]
    likely_fix: Fix | None


@dataclass(frozen=True)
class Bugs(Client):
    """Only `look_up`, `get` and `crash` take an id as a person typed it."""

    tree: Path | None

    look_up = bugs.look_up
    get = bugs.get
    find = search.find
    choices = search.choices
    crashes = breakdowns.crashes
    neighbours = breakdowns.neighbours
    breakdown = breakdowns.breakdown
    history = changes.history
    namesakes = related.namesakes
    duplicates = related.likely_duplicates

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
        seen = await view(crash, partial(_file_at, self.tree) if self.tree else None)
        if (seen.crash.frames, seen.crash.traces) != (crash.frames, crash.traces):
            with suppress(StoreError):
                await reports.amend(self.store, crash, seen.crash)
        return seen

    async def activity(self, bug_id: str) -> dict[str, list[breakdowns.Period]]:
        """A bug's crashes in each of the last `hours` and `days`."""
        return await breakdowns.activity(self.store, bug_id, self.clock.now())

    async def trends(self, ids: Sequence[str], span: str) -> dict[str, list[int]]:
        """By bug id, the counts of `activity` in `hours` or in `days`."""
        return await breakdowns.trends(self.store, ids, span, self.clock.now())

    async def details(self, bug_id: str, rows: int, wanted: Filter = ANY) -> Details:
        """All about one bug, with so many `rows` of each breakdown."""
        crash, first = await breakdowns.latest_report(self.store, bug_id, wanted), Window(rows)
        return Details(
            crash,
            (await search.counts_within(self.store, [bug_id], wanted)).get(bug_id),
            {name: await self.breakdown(bug_id, name, first) for name in breakdowns.BREAKDOWNS},
            await breakdowns.first_kernel(self.store, bug_id),
            await self.namesakes(bug_id),
            await self.duplicates(bug_id),
            await self.history(bug_id),
            await self.likely_fix(crash),
        )

    async def likely_fix(self, crash: Crash | None) -> Fix | None:
        """The commit of the configured tree that quotes this crash, and that its kernel lacks."""
        return await likely_fix(self.tree, crash)

    async def seen(self, bug: Bug) -> Seen:
        """How often and where a bug was seen, for a report to the kernel's developers."""
        consoles = await self.breakdown(bug.id, "consoles", Window(MAX_NAMES))
        tests = await self.breakdown(bug.id, "tests", Window(MAX_NAMES))
        return Seen.of_bug(bug.to_dict())._replace(
            console_names=[each.host or each.source for each in consoles.items],
            tests=[each.test for each in tests.items],
        )


class Stats(Client):
    """Rates and comparisons."""

    rates = stats.rates
    compare = stats.compare
    kernels = stats.kernels
    dimensions = stats.dimensions
    suspect_machines = bad_hardware.suspects

    async def activity(self) -> list[breakdowns.Period]:
        """All crashes on each of the last 30 days."""
        return await stats.activity(self.store, self.clock.now())


def _file_at(tree: Path, revision: str, file: str) -> str | None:
    with suppress(TreeError):
        return Repository(tree).file_at(revision, file)
    return None
