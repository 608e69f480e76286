"""Finding bugs."""

import json
from collections.abc import Mapping, Sequence
from sqlite3 import Connection, Row
from typing import Literal, NamedTuple

from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.db.paging import Page, Window, fetch
from oopswatch.store.queries import bugs, filters
from oopswatch.store.queries.filters import Filter
from oopswatch.store.records import BUG_STATES, Bug, BugState
from oopswatch.store.transactions import reads

Order = Literal["last_seen", "first_seen", "count", "consoles"]

_LIKELIEST = 300
"""Bugs that are ranked first: enough to fill the first few pages."""


class Within(NamedTuple):
    """Those of a bug's crashes that match a filter."""

    crashes: int
    consoles: int
    first_seen: str
    last_seen: str

    def to_dict(self) -> dict[str, object]:
        """The fields that it adds to its bug's JSON record."""
        return dict(zip(WITHIN_FIELDS, self, strict=True))


WITHIN_FIELDS = ("matching_count", "matching_consoles", "matching_first_seen", "matching_last_seen")
_COLUMNS = (
    *("id", "title", "kind", "severity", "state", "count", "consoles", "machines", "panicked"),
    *("first_seen", "last_seen", "kernels", "file", "subsystem", "fixed_in", "note", "link", "url"),
    *("distinction", "suspect"),
)


class Found(NamedTuple):
    """What a search for bugs came to."""

    page: Page[Bug]
    states: dict[BugState, int]
    """How many match in each state."""
    within: dict[str, Within]
    """By id, if the filter selects among a bug's crashes."""

    def records(self) -> Page[dict[str, object]]:
        """The page as JSON objects."""
        added = {bug_id: counts.to_dict() for bug_id, counts in self.within.items()}
        items = [bug.to_dict() | added.get(bug.id, {}) for bug in self.page.items]
        return Page(items, self.page.next)


@reads
def find(
    db: Connection, wanted: Filter, state: BugState | None, order: Order, window: Window
) -> Found:
    """The bugs that match, the highest in `order` first, by their crashes that match."""
    where, values = filters.on_bugs(db, wanted)
    query = f"SELECT {bugs.STATE}, json_group_array(seq) FROM bugs WHERE {where} GROUP BY 1"
    by_state = {each: json.loads(found) for each, found in db.execute(query, values)}
    seqs = [seq for each, found in by_state.items() if state in (None, each) for seq in found]
    counts = {each: len(by_state.get(each, ())) for each in BUG_STATES}
    ranked = _ranked(db, seqs, wanted, order, window)
    page = Page([bugs.load(db, row["seq"]) for row in ranked.items], ranked.next)
    return Found(page, counts, counts_within(db, [bug.id for bug in page.items], wanted))


def columns_for(wanted: Filter) -> tuple[str, ...]:
    """The fields of `Found.records` that a CSV file has."""
    return _COLUMNS + (WITHIN_FIELDS if wanted.changes_counts else ())


@reads
def counts_within(db: Connection, ids: Sequence[str], wanted: Filter) -> dict[str, Within]:
    """By bug id, the crashes that match the filter, unless all of a bug's always do."""
    if not wanted.changes_counts:
        return {}
    figures, values = filters.figures_within(db, wanted)
    rows = db.execute(
        f"SELECT id, {', '.join(figures.values())} FROM bugs"
        " WHERE id IN (SELECT value FROM json_each(:ids))",
        values | {"ids": json.dumps(list(ids))},
    )
    return {
        bug_id: Within(crashes, consoles, to_rfc3339(first), to_rfc3339(last))
        for bug_id, crashes, consoles, first, last in rows
        if crashes
    }


@reads
def choices(db: Connection) -> dict[str, list[str]]:
    """The `kinds` and the `subsystems` of which there are bugs."""
    subsystems = {*_distinct(db, "subsystem"), *_distinct(db, "suspect_subsystem")}
    return {"kinds": _distinct(db, "kind"), "subsystems": sorted(subsystems)}


@reads
def has_labels(db: Connection, labels: Mapping[str, str]) -> bool:
    """Whether a console with all these labels has had a crash, or has run a known kernel."""
    where, values = filters.on_environments(Filter(labels=labels))
    return db.execute(f"SELECT 1 FROM environments WHERE {where}", values).fetchone() is not None


def _ranked(
    db: Connection, seqs: Sequence[int], wanted: Filter, order: Order, window: Window
) -> Page[Row]:
    """A page of these bugs' `seq` and `rank`, which is their figure within the filter.

    That is slow to work out, but never above the bug's own. So once the likeliest bugs have filled
    a page, only those whose own figure reaches its last row need be looked at.
    """
    figures, values = filters.figures_within(db, wanted)
    rank = figures[order] if wanted.changes_counts else order
    bound = "last_seen" if order == "first_seen" else order

    def among(which: str, **more: object) -> Page[Row]:
        # The last LIMIT keeps SQLite from working out a rank twice.
        select = f"""SELECT seq, {rank} AS rank FROM bugs WHERE seq IN (
            SELECT seq FROM bugs WHERE seq IN (SELECT value FROM json_each(:seqs)) {which})
            LIMIT -1"""
        bound_values = values | more | {"seqs": json.dumps(seqs)}
        return fetch(db, select, bound_values, ("rank", "seq"), window, lambda row: row)

    if wanted.changes_counts and len(seqs) > _LIKELIEST:
        likeliest = among(f"ORDER BY {bound} DESC LIMIT {_LIKELIEST}")
        if likeliest.next:
            page = among(f"AND {bound} >= :least", least=likeliest.items[-1]["rank"])
            return page if page.next else likeliest
    return among("")


def _distinct(db: Connection, column: str) -> list[str]:
    query = f"SELECT DISTINCT {column} FROM bugs WHERE count > 0 AND {column} NOT NULL ORDER BY 1"
    return [value for (value,) in db.execute(query)]
