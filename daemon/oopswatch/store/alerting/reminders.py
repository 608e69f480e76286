"""Repeats that a target has asked to be reminded of."""

from collections.abc import Callable
from sqlite3 import Connection
from typing import NamedTuple

from oopswatch.kernel import Crash
from oopswatch.store.alerting import outbox
from oopswatch.store.queries import bugs, reports
from oopswatch.store.records import Bug

MAX_AT_ONCE = 100
"""Reminders raised in one transaction. Each loads a report, and crashes wait for the writer."""


class Reminder(NamedTuple):
    """A bug that has crashed again since its last alert to `target`."""

    target: str
    bug: Bug
    repeats: int
    crash: Crash | None
    """The latest of the repeats; None if its report was pruned."""
    machine: str | None


def count(db: Connection, bug: int, crash: Crash, target: str, due_at: float) -> None:
    """Add a repeat to the target's next reminder of the bug, planning one if there is none."""
    db.execute(
        "INSERT INTO reminders (bug, target, due_at, repeats, crash) VALUES (?, ?, ?, 1, ?)"
        " ON CONFLICT DO UPDATE SET repeats = repeats + 1, crash = excluded.crash",
        (bug, target, due_at, crash.id),
    )


def any_due(db: Connection, now: float) -> bool:
    """Whether the time of a reminder has come."""
    return db.execute("SELECT 1 FROM reminders WHERE due_at <= ?", (now,)).fetchone() is not None


def raise_due(
    db: Connection, alert_for: Callable[[Reminder], outbox.Alert | None], now: float
) -> None:
    """Remove the reminders whose time has come, and queue the alert for each that has one."""
    rows = db.execute(
        "SELECT reminders.bug, target, repeats, crashes.seq, machine FROM reminders"
        " LEFT JOIN crashes ON crashes.id = crash WHERE due_at <= ? LIMIT ?",
        (now, MAX_AT_ONCE),
    ).fetchall()
    for bug_seq, target, repeats, crash_seq, machine in rows:
        db.execute("DELETE FROM reminders WHERE bug = ? AND target = ?", (bug_seq, target))
        bug, crash = bugs.load(db, bug_seq), reports.load(db, crash_seq) if crash_seq else None
        if alert := alert_for(Reminder(target, bug, repeats, crash, machine)):
            outbox.add(db, alert, bug.id, now)
