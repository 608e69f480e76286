"""Repeats that a target has asked to be reminded of."""

from collections.abc import Mapping
from sqlite3 import Connection
from typing import NamedTuple

from oopswatch.kernel import Crash
from oopswatch.store.alerting import announcements, outbox
from oopswatch.store.queries import bugs, reports
from oopswatch.store.records import Bug
from oopswatch.store.transactions import reads, writes

MAX_AT_ONCE = 100
"""Reminders raised in one transaction, for which crashes wait."""


class Reminder(NamedTuple):
    """A bug that has crashed again since its last alert to `target`."""

    target: str
    bug: Bug
    repeats: int
    crash: Crash | None
    """The latest of the repeats; None if its report was pruned."""
    machine: str | None


@reads
def due(db: Connection, now: float) -> dict[tuple[int, str], Reminder]:
    """The reminders whose time has come, by their rows' keys."""
    rows = db.execute(
        "SELECT reminders.bug, target, repeats, crashes.seq, machine,"
        " coalesce(crashes.bug, reminders.bug) FROM reminders"
        " LEFT JOIN crashes ON crashes.id = crash WHERE due_at <= ? LIMIT ?",
        (now, MAX_AT_ONCE),
    ).fetchall()
    return {
        (home, target): Reminder(
            target, bugs.load(db, bug), repeats, crash and reports.load(db, crash), machine
        )
        for home, target, repeats, crash, machine, bug in rows
    }


@writes
def settle(
    db: Connection, alerts: Mapping[tuple[int, str], outbox.Alert | None], now: float
) -> None:
    """Remove these reminders, and queue the alert of each that has one and still stands."""
    for (home, target), alert in alerts.items():
        query = "DELETE FROM reminders WHERE bug = ? AND target = ?"
        if db.execute(query, (home, target)).rowcount and alert:
            announcements.announce(
                db, alert, home, bugs.seq_of(db, alert.content["bug"]["id"]) or home, now
            )
