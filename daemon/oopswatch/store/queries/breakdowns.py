"""When and where bugs were seen. Only a page of `crashes` is ever read: the rest is counts."""

from collections.abc import Callable, Iterator, Sequence
from sqlite3 import Connection, Row
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from oopswatch.kernel import Crash, Severity
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.db.codec import HOUR_S, storable
from oopswatch.store.db.paging import Page, Window, fetch
from oopswatch.store.queries import bugs, filters, reports
from oopswatch.store.queries.filters import ANY, Filter

T = TypeVar("T")

_HAS_REPORT = "EXISTS (SELECT 1 FROM reports WHERE crash = crashes.seq)"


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


class Neighbours(Struct, frozen=True):
    """The ids of the crashes of one bug just before and after another."""

    previous: str | None
    next: str | None


class Span(NamedTuple):
    """A stretch of time up to now, cut into equal steps."""

    steps: int
    step_hours: int


SPANS = {"hours": Span(24, 1), "days": Span(30, 24)}


class Period(Struct, frozen=True):
    """The crashes of one hour or one day."""

    start: str
    crashes: int


def crashes(
    db: Connection, bug_id: str | None, window: Window, within: Filter = ANY
) -> Page[Occurrence]:
    """The crashes of one bug or of all, the latest first, as far as they are still kept."""
    where, values = _on_crashes(db, bug_id, within)
    select = f"""
        SELECT *, {_HAS_REPORT} AS has_report,
            (SELECT id FROM bugs WHERE bugs.seq = crashes.bug) AS bug_id,
            (SELECT coalesce(distinction, 'from ' || suspect) FROM bugs
                WHERE bugs.seq = crashes.bug) AS distinction,
            (SELECT severity FROM variants WHERE variants.seq = variant) AS severity,
            (SELECT machine FROM environments WHERE environments.seq = environment) AS identity
        FROM crashes WHERE {where}
    """
    return fetch(db, select, values, ("time", "seq"), window, _occurrence)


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


def consoles(db: Connection, bug_id: str, window: Window) -> Page[ConsoleCount]:
    """The consoles that had a bug, the worst hit first."""
    select = "SELECT * FROM bug_consoles WHERE bug = :bug"
    order = ("count", "last_seen", "source", "host")
    return _counts(db, bug_id, select, order, window, ConsoleCount, ("source", "host"))


def machines(db: Connection, bug_id: str, window: Window) -> Page[MachineCount]:
    """The machines that had a bug, the worst hit first."""
    order = ("count", "last_seen", "machine")
    return _counts(db, bug_id, _summed_by("machine"), order, window, MachineCount, ("machine",))


def first_kernel(db: Connection, bug_id: str) -> str | None:
    """The release on which a bug was first seen."""
    query = "SELECT kernel, min(first_seen) FROM bug_kernels WHERE bug = ? AND kernel != ''"
    kernel: str | None = db.execute(query, (bugs.seq_of(db, bug_id),)).fetchone()[0]
    return kernel


def kernels(db: Connection, bug_id: str, window: Window) -> Page[KernelCount]:
    """The builds that had a bug, the one that had it last first."""
    select = "SELECT * FROM bug_kernels WHERE bug = :bug"
    order = ("last_seen", "kernel", "build")
    return _counts(db, bug_id, select, order, window, KernelCount, ("kernel", "build"))


def tests(db: Connection, bug_id: str, window: Window) -> Page[CountByTest]:
    """The tests during which a bug was seen, the worst hit first."""
    order = ("count", "last_seen", "test")
    return _counts(db, bug_id, _summed_by("test"), order, window, CountByTest, ("test",))


def titles(db: Connection, bug_id: str, window: Window) -> Page[TitleCount]:
    """The titles of a bug's crashes, the most frequent first."""
    order = ("count", "last_seen", "title")
    return _counts(db, bug_id, _summed_by("title"), order, window, TitleCount, ("title",))


LISTS: dict[str, Callable[[Connection, str, Window], Page[Any]]] = {
    "consoles": consoles,
    "machines": machines,
    "kernels": kernels,
    "tests": tests,
    "titles": titles,
}


def counts(db: Connection, bug_id: str, span: Span, now: float) -> list[int]:
    """A bug's crashes in each step of `span`, the oldest first. Days are those of UTC."""
    steps = step_numbers(span, now)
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


def trends(db: Connection, ids: Sequence[str], span: Span, now: float) -> dict[str, list[int]]:
    """The `counts` of several bugs, by id."""
    return {bug_id: counts(db, bug_id, span, now) for bug_id in ids}


def activity(db: Connection, bug_id: str, now: float) -> dict[str, list[Period]]:
    """The `counts` of every span, each with the time at which its step starts."""
    return {
        name: list(map(Period, _starts(span, now), counts(db, bug_id, span, now)))
        for name, span in SPANS.items()
    }


def step_numbers(span: Span, now: float) -> range:
    """The steps of a span, counted from the epoch."""
    stop = int(now // (span.step_hours * HOUR_S)) + 1
    return range(stop - span.steps, stop)


def _starts(span: Span, now: float) -> Iterator[str]:
    return (to_rfc3339(step * span.step_hours * HOUR_S) for step in step_numbers(span, now))


def _on_crashes(db: Connection, bug_id: str | None, within: Filter) -> filters.Where:
    where, values = filters.on_crashes(db, within)
    if bug_id is None:
        return filters.Where(where, values)
    return filters.Where(f"bug = :bug AND {where}", values | {"bug": bugs.seq_of(db, bug_id)})


def _summed_by(column: str) -> str:
    return f"""
        SELECT {column}, sum(count) AS count, min(first_seen) AS first_seen,
            max(last_seen) AS last_seen
        FROM counts WHERE bug = :bug AND {column} != '' GROUP BY {column}
    """


def _counts(
    db: Connection,
    bug_id: str,
    select: str,
    order: tuple[str, ...],
    window: Window,
    record: Callable[..., T],
    names: tuple[str, ...],
) -> Page[T]:
    def build(row: Row) -> T:
        times = map(to_rfc3339, (row["first_seen"], row["last_seen"]))
        return record(*(row[name] or None for name in names), row["count"], *times)

    return fetch(db, select, {"bug": bugs.seq_of(db, bug_id)}, order, window, build)


def _occurrence(row: Row) -> Occurrence:
    return Occurrence(
        id=row["id"],
        title=row["title"],
        time=to_rfc3339(row["time"]),
        source=row["source"],
        host=row["host"] or None,
        kernel=row["kernel"] or None,
        panicked=bool(row["panicked"]),
        has_report=bool(row["has_report"]),
        bug=row["bug_id"],
        test=row["test"] or None,
        severity=row["severity"],
        machine=row["identity"],
        distinction=row["distinction"],
    )
