"""When and where bugs were seen. Only a page of `crashes` is ever read: the rest is counts."""

from collections.abc import Iterator, Sequence
from sqlite3 import Connection, Row
from typing import Any, NamedTuple

from msgspec import Struct

from oopswatch.kernel import Crash, Severity
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.db.codec import HOUR_S, as_record, storable
from oopswatch.store.db.paging import Page, Window, fetch
from oopswatch.store.queries import bugs, filters, reports
from oopswatch.store.queries.filters import ANY, Filter
from oopswatch.store.transactions import reads


class Occurrence(Struct, frozen=True):
    """A crash in brief."""

    id: str
    title: str
    time: str
    source: str
    host: str | None
    kernel: str | None
    panicked: bool
    has_report: bool
    bug: str
    test: str | None
    severity: Severity
    machine: str
    distinction: str | None
    """What its bug's headline adds to the title."""


class ConsoleCount(Struct, frozen=True):
    """How often one console had a bug."""

    source: str
    host: str | None
    crashes: int
    first_seen: str
    last_seen: str


class MachineCount(Struct, frozen=True):
    """How often one machine had a bug, on any of its consoles."""

    machine: str
    crashes: int
    first_seen: str
    last_seen: str


class KernelCount(Struct, frozen=True):
    """How often one kernel build had a bug."""

    kernel: str | None
    build: str | None
    crashes: int
    first_seen: str
    last_seen: str


class CountByTest(Struct, frozen=True):
    """How often a bug was seen during one test."""

    test: str
    crashes: int
    first_seen: str
    last_seen: str


class TitleCount(Struct, frozen=True):
    """How many of a bug's crashes have one title."""

    title: str
    crashes: int
    first_seen: str
    last_seen: str


BREAKDOWNS: dict[str, tuple[type[Struct], str]] = {
    "consoles": (ConsoleCount, "bug_consoles"),
    "machines": (MachineCount, "counts"),
    "kernels": (KernelCount, "bug_kernels"),
    "tests": (CountByTest, "counts"),
    "titles": (TitleCount, "counts"),
}
"""Each one's record, whose fields before `crashes` are the columns that it sums by, and table."""


class Neighbours(Struct, frozen=True):
    """The ids of the crashes of one bug just before and after another."""

    previous: str | None
    next: str | None


class Span(NamedTuple):
    """A stretch of time up to now, cut into equal steps."""

    steps: int
    step_hours: int

    def numbers(self, now: float) -> range:
        """Its steps, counted from the epoch."""
        stop = int(now // (self.step_hours * HOUR_S)) + 1
        return range(stop - self.steps, stop)

    def starts(self, now: float) -> Iterator[str]:
        """The time at which each step starts."""
        return (to_rfc3339(step * self.step_hours * HOUR_S) for step in self.numbers(now))


SPANS = {"hours": Span(24, 1), "days": Span(30, 24)}


class Period(Struct, frozen=True):
    """The crashes of one hour or one day."""

    start: str
    crashes: int


@reads
def crashes(db: Connection, bug_id: str | None, within: Filter, window: Window) -> Page[Occurrence]:
    """The crashes of one bug or of all, the latest first, as far as they are still kept."""
    where, values = filters.on_crashes(db, within)
    if bug_id is not None:
        where, values["bug"] = f"bug = :bug AND {where}", bugs.seq_of(db, bug_id)
    select = f"""
        SELECT seq, id, title, time, source, panicked, nullif(host, '') AS host,
            nullif(kernel, '') AS kernel, nullif(test, '') AS test,
            EXISTS (SELECT 1 FROM reports WHERE crash = crashes.seq) AS has_report,
            (SELECT id FROM bugs WHERE bugs.seq = crashes.bug) AS bug_id,
            (SELECT coalesce(distinction, 'from ' || suspect) FROM bugs
                WHERE bugs.seq = crashes.bug) AS distinction,
            (SELECT severity FROM variants WHERE variants.seq = variant) AS severity,
            (SELECT machine FROM environments WHERE environments.seq = environment) AS identity
        FROM crashes WHERE {where}
    """
    return fetch(db, select, values, ("time", "seq"), window, _occurrence)


@reads
def latest_report(db: Connection, bug_id: str, within: Filter = ANY) -> Crash | None:
    """The bug's most recent crash that matches, and still has its report."""
    where, values = filters.on_crashes(db, within)
    row = db.execute(
        f"""
        SELECT crash FROM reports
        WHERE bug = :bug AND EXISTS (SELECT 1 FROM crashes WHERE seq = crash AND {where})
        ORDER BY time DESC, crash DESC LIMIT 1
        """,
        values | {"bug": bugs.seq_of(db, bug_id)},
    ).fetchone()
    return reports.load(db, row["crash"]) if row else None


@reads
def neighbours(db: Connection, crash_id: str, within: Filter = ANY) -> Neighbours:
    """The nearest crashes of the same bug that match, and still have their reports."""
    own = db.execute("SELECT * FROM crashes WHERE id = ?", (storable(crash_id),)).fetchone()
    if own is None:
        return Neighbours(None, None)
    where, values = filters.on_crashes(db, within)

    def nearest(side: str, direction: str) -> str | None:
        row = db.execute(
            f"""
            SELECT (SELECT id FROM crashes WHERE seq = crash AND {where}) AS id FROM reports
            WHERE bug = :bug AND (time, crash) {side} (:time, :seq) AND id IS NOT NULL
            ORDER BY time {direction}, crash {direction} LIMIT 1
            """,
            values | {name: own[name] for name in ("bug", "time", "seq")},
        ).fetchone()
        return row["id"] if row else None

    return Neighbours(nearest("<", "DESC"), nearest(">", "ASC"))


@reads
def first_kernel(db: Connection, bug_id: str) -> str | None:
    """The release on which a bug was first seen."""
    query = "SELECT kernel, min(first_seen) FROM bug_kernels WHERE bug = ? AND kernel != ''"
    kernel: str | None = db.execute(query, (bugs.seq_of(db, bug_id),)).fetchone()[0]
    return kernel


@reads
def breakdown(db: Connection, bug_id: str, name: str, window: Window) -> Page[Any]:
    """A bug's crashes counted by one of BREAKDOWNS: the worst hit first, or the latest kernel."""
    record, table = BREAKDOWNS[name]
    names = record.__struct_fields__[:-3]
    key = ", ".join(names)
    select = f"""
        SELECT {key}, sum(count) AS count, min(first_seen) AS first_seen,
            max(last_seen) AS last_seen
        FROM {table} WHERE bug = :bug {f"AND {key} != ''" if table == "counts" else ""}
        GROUP BY {key}
    """
    order = ("last_seen", *names) if name == "kernels" else ("count", "last_seen", *names)

    def build(row: Row) -> Struct:
        *values, count, first_seen, last_seen = row
        times = map(to_rfc3339, (first_seen, last_seen))
        return record(*(value or None for value in values), count, *times)

    return fetch(db, select, {"bug": bugs.seq_of(db, bug_id)}, order, window, build)


def counts(db: Connection, bug_id: str, span: Span, now: float) -> list[int]:
    """A bug's crashes in each step of `span`, the oldest first. Days are those of UTC."""
    steps = span.numbers(now)
    found = dict(
        db.execute(
            """
            SELECT hour / :hours AS step, sum(count) FROM variant_hours
            WHERE variant IN (SELECT seq FROM variants WHERE bug = :bug)
                AND hour >= :start * :hours AND hour < :stop * :hours
            GROUP BY step
            """,
            {
                "bug": bugs.seq_of(db, bug_id),
                "hours": span.step_hours,
                "start": steps.start,
                "stop": steps.stop,
            },
        )
    )
    return [found.get(step, 0) for step in steps]


@reads
def trends(db: Connection, ids: Sequence[str], span: str, now: float) -> dict[str, list[int]]:
    """The `counts` of several bugs in `hours` or in `days`, by id."""
    return {bug_id: counts(db, bug_id, SPANS[span], now) for bug_id in ids}


@reads
def activity(db: Connection, bug_id: str, now: float) -> dict[str, list[Period]]:
    """The `counts` of every span, each with the time at which its step starts."""
    return {
        name: list(map(Period, span.starts(now), counts(db, bug_id, span, now)))
        for name, span in SPANS.items()
    }


def _occurrence(row: Row) -> Occurrence:
    time = to_rfc3339(row["time"])
    return as_record(Occurrence, row, time=time, bug=row["bug_id"], machine=row["identity"])
