"""Repeats that a target has asked to be reminded of."""

from sqlite3 import Connection
from typing import NamedTuple

from oopswatch.kernel import Crash
from oopswatch.store.queries import bugs, reports
from oopswatch.store.records import Bug, CommitResult

MAX_AT_ONCE = 100
"""Each loads a report, and crashes wait for the same writer."""


class Reminder(NamedTuple):
    """A bug that has crashed again since `target` last heard of it."""

    target: str
    bug: Bug
    repeats: int
    crash: Crash | None
    """The latest of those; None if its report was pruned."""


def count(db: Connection, result: CommitResult, target: str, due_at: float) -> None:
    """Add a repeat to the target's next reminder of the bug, planning one if there is none."""
    db.execute(
        "INSERT INTO reminders (bug, target, due_at, repeats, crash) VALUES (?, ?, ?, 1, ?)"
        " ON CONFLICT DO UPDATE SET repeats = repeats + 1, crash = excluded.crash",
        (bugs.seq_of(db, result.bug.id), target, due_at, result.crash.id),
    )


def any_due(db: Connection, now: float) -> bool:
    """Whether `take_due` has anything to take."""
    return db.execute("SELECT 1 FROM reminders WHERE due_at <= ?", (now,)).fetchone() is not None


def take_due(db: Connection, now: float) -> list[Reminder]:
    """Remove and return reminders whose time has come."""
    rows = db.execute(
        "SELECT reminders.bug, target, repeats, crashes.seq FROM reminders"
        " LEFT JOIN crashes ON crashes.id = crash WHERE due_at <= ? LIMIT ?",
        (now, MAX_AT_ONCE),
    ).fetchall()
    db.executemany("DELETE FROM reminders WHERE bug = ? AND target = ?", (r[:2] for r in rows))
    return [
        Reminder(target, bugs.load(db, bug), repeats, reports.load(db, crash) if crash else None)
        for bug, target, repeats, crash in rows
    ]
