"""Finding bugs."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from sqlite3 import Connection
from typing import Literal, NamedTuple

from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.db.paging import Page, Window, fetch
from oopswatch.store.queries import bugs, filters
from oopswatch.store.queries.filters import Filter as Filter
from oopswatch.store.records import BUG_STATES, Bug, BugState

Order = Literal["last_seen", "first_seen", "count", "consoles"]

MAX_DUPLICATES = 5
MIN_SIMILARITY = 0.5
"""Of two stacks that are suggested as one bug's: they share about half of their top frames."""

_MAX_CANDIDATES = 500
_COMPARED_FRAMES = 8
_FRAME_WEIGHT = 0.8  # Of each frame, compared with the one above it.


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
    "distinction",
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


class Duplicate(NamedTuple):
    """A bug that may have the same cause as another."""

    bug: Bug
    similarity: float
    """Of their stacks, up to 1."""

    def to_dict(self) -> dict[str, object]:
        """As a JSON object."""
        return {"id": self.bug.id, "title": self.bug.title, "similarity": self.similarity}


def find(
    db: Connection, wanted: Filter, state: BugState | None, order: Order, window: Window
) -> Page[Bug]:
    """The bugs that match, the highest in `order` first, by their crashes that match."""
    return find_and_count(db, wanted, state, order, window).page


def find_and_count(
    db: Connection, wanted: Filter, state: BugState | None, order: Order, window: Window
) -> Found:
    """As `find`, with how many bugs match in each state, and their counts within the filter."""
    where, values = filters.on_bugs(db, wanted)
    query = f"SELECT {bugs.STATE}, json_group_array(seq) FROM bugs WHERE {where} GROUP BY 1"
    by_state = {each: json.loads(found) for each, found in db.execute(query, values)}
    seqs = [seq for each, found in by_state.items() if state in (None, each) for seq in found]
    counts = {each: len(by_state.get(each, ())) for each in BUG_STATES}
    figures, values = filters.figures_within(db, wanted)
    page = fetch(
        db,
        # The LIMIT keeps SQLite from working out each rank twice.
        f"""SELECT seq, {figures[order] if wanted.changes_counts else order} AS rank FROM bugs
            WHERE seq IN (SELECT value FROM json_each(:seqs)) LIMIT -1""",
        values | {"seqs": json.dumps(seqs)},
        ("rank", "seq"),
        window,
        lambda row: bugs.load(db, row["seq"]),
    )
    return Found(page, counts, counts_within(db, [bug.id for bug in page.items], wanted))


def columns_for(wanted: Filter) -> tuple[str, ...]:
    """The fields of `Found.records` that a CSV file has."""
    return _COLUMNS + (WITHIN_FIELDS if wanted.changes_counts else ())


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


def choices(db: Connection) -> dict[str, list[str]]:
    """The `kinds` and the `subsystems` of which there are bugs."""
    return {f"{column}s": _distinct(db, column) for column in ("kind", "subsystem")}


def has_labels(db: Connection, labels: Mapping[str, str]) -> bool:
    """Whether a console with all these labels has had a crash, or has run a known kernel."""
    where, values = filters.on_environments(Filter(labels=labels))
    return db.execute(f"SELECT 1 FROM environments WHERE {where}", values).fetchone() is not None


def by_id(db: Connection, bug_id: str) -> Bug | None:
    """The bug with this whole id, or the bug that it was merged into."""
    seq = bugs.seq_of(db, bug_id)
    return None if seq is None else bugs.load(db, seq)


def likely_duplicates(db: Connection, bug_id: str) -> list[Duplicate]:
    """The other bugs whose stacks are most like this one's. Only a person merges them."""
    seq = bugs.seq_of(db, bug_id)
    query = "SELECT DISTINCT stack FROM variants WHERE bug = ? AND stack IS NOT NULL LIMIT 4"
    scores: dict[int, float] = {}
    for (stack,) in db.execute(query, (seq,)).fetchall():
        own = _top(stack)
        shares_one = " OR ".join("instr(stack, ?)" for _ in own[:3])
        rows = db.execute(
            f"SELECT bug, stack FROM variants WHERE bug != ? AND ({shares_one})"
            f" ORDER BY instr(stack, ?) = 0, seq DESC LIMIT {_MAX_CANDIDATES}",
            (seq, *own[:3], own[0]),
        )
        others = [(bug, _top(other)) for bug, other in rows]
        users = Counter(name for _, name in {(bug, name) for bug, top in others for name in top})
        for bug, other in others:
            similarity = _similarity(_weighted(own, users), _weighted(other, users))
            scores[bug] = max(scores.get(bug, 0), similarity)
    best = sorted(scores, key=lambda bug: -scores[bug])[:MAX_DUPLICATES]
    return [
        Duplicate(bugs.load(db, bug), round(scores[bug], 2))
        for bug in best
        if scores[bug] >= MIN_SIMILARITY
    ]


def _top(stack: str) -> list[str]:
    return stack.split("\n", _COMPARED_FRAMES)[:_COMPARED_FRAMES]


def _weighted(functions: Sequence[str], users: Mapping[str, int]) -> dict[str, float]:
    """A caller weighs less the deeper it is and the more bugs have it, as entry code does."""
    return {
        function: _FRAME_WEIGHT**depth / (max(users[function] - 2, 1) if depth else 1)
        for depth, function in enumerate(functions)
    }


def _similarity(one: Mapping[str, float], other: Mapping[str, float]) -> float:
    shared = sum(one[function] + other[function] for function in one.keys() & other.keys())
    return shared / (sum(one.values()) + sum(other.values()))


def _distinct(db: Connection, column: str) -> list[str]:
    query = f"SELECT DISTINCT {column} FROM bugs WHERE count > 0 AND {column} NOT NULL ORDER BY 1"
    return [value for (value,) in db.execute(query)]
