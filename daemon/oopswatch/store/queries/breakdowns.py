"""When and where a bug was seen. Only a page of `crashes` is ever read: the rest is tallies."""

from collections.abc import Callable, Iterator
from sqlite3 import Connection, Row
from typing import Any, NamedTuple

from oopswatch.store.db.codec import to_rfc3339
from oopswatch.store.db.paging import Page, Window, fetch

_OF_BUG = "bug = (SELECT seq FROM bugs WHERE id = :bug)"
_HOUR_S = 3600


class Occurrence(NamedTuple):
    """A crash in brief."""

    id: str
    title: str
    time: str
    source: str
    host: str | None
    kernel: str | None
    panicked: bool
    has_report: bool


class ConsoleCount(NamedTuple):
    """How often one console had a bug."""

    source: str
    host: str | None
    crashes: int
    last_seen: str


class KernelCount(NamedTuple):
    """How often one kernel build had a bug."""

    kernel: str | None
    build: str | None
    crashes: int
    last_seen: str


class Span(NamedTuple):
    """A stretch of time up to now, cut into equal steps."""

    steps: int
    step_hours: int


SPANS = {"hours": Span(24, 1), "days": Span(30, 24)}


class Step(NamedTuple):
    """The crashes of one hour or one day."""

    start: str
    crashes: int


def crashes(db: Connection, bug_id: str, window: Window) -> Page[Occurrence]:
    """A bug's crashes, the latest first, as far as they are still kept."""
    select = f"""
        SELECT *, EXISTS (SELECT 1 FROM reports WHERE crash = seq) AS has_report
        FROM crashes WHERE {_OF_BUG}
    """
    return fetch(db, select, {"bug": bug_id}, ("time", "seq"), window, _occurrence)


def consoles(db: Connection, bug_id: str, window: Window) -> Page[ConsoleCount]:
    """The consoles that had a bug, the worst hit first."""
    select = f"SELECT * FROM bug_consoles WHERE {_OF_BUG}"
    order = ("count", "last_seen", "source", "host")
    return fetch(db, select, {"bug": bug_id}, order, window, _console_count)


def kernels(db: Connection, bug_id: str, window: Window) -> Page[KernelCount]:
    """The builds that had a bug, the one that had it last first."""
    select = f"SELECT * FROM bug_kernels WHERE {_OF_BUG}"
    order = ("last_seen", "kernel", "build")
    return fetch(db, select, {"bug": bug_id}, order, window, _kernel_count)


LISTS: dict[str, Callable[[Connection, str, Window], Page[Any]]] = {
    "crashes": crashes,
    "consoles": consoles,
    "kernels": kernels,
}


def counts(db: Connection, bug_id: str, span: Span, now: float) -> list[int]:
    """A bug's crashes in each step of `span`, the oldest first. Days are those of UTC."""
    steps = _step_numbers(span, now)
    found = dict(
        db.execute(
            f"SELECT hour / :hours AS step, sum(count) FROM bug_hours WHERE {_OF_BUG}"
            " AND hour >= :start * :hours AND hour < :stop * :hours GROUP BY step",
            {"bug": bug_id, "hours": span.step_hours, "start": steps.start, "stop": steps.stop},
        )
    )
    return [found.get(step, 0) for step in steps]


def activity(db: Connection, bug_id: str, now: float) -> dict[str, list[Step]]:
    """The `counts` of every span, each with the time at which its step starts."""
    return {
        name: list(map(Step, _starts(span, now), counts(db, bug_id, span, now)))
        for name, span in SPANS.items()
    }


def _step_numbers(span: Span, now: float) -> range:
    stop = int(now // (span.step_hours * _HOUR_S)) + 1
    return range(stop - span.steps, stop)


def _starts(span: Span, now: float) -> Iterator[str]:
    return (to_rfc3339(step * span.step_hours * _HOUR_S) for step in _step_numbers(span, now))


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
    )


def _console_count(row: Row) -> ConsoleCount:
    last_seen = to_rfc3339(row["last_seen"])
    return ConsoleCount(row["source"], row["host"] or None, row["count"], last_seen)


def _kernel_count(row: Row) -> KernelCount:
    last_seen = to_rfc3339(row["last_seen"])
    return KernelCount(row["kernel"] or None, row["build"] or None, row["count"], last_seen)
