"""A bug's past, as those who decide on its alerts need it."""

import json
from collections.abc import Iterator
from functools import cached_property
from sqlite3 import Connection

from oopswatch.store.alerting import reminders
from oopswatch.store.db.codec import labels_to_text, storable
from oopswatch.store.queries import bugs
from oopswatch.store.records import CommitResult, MatchFields

MAX_TRAITS = 256
"""Per bug. Labels that differ on every console would otherwise make a row for each."""

_THESE_TRAITS = "(:bug, :title, :kind, :severity, :panicked, :labels)"
_INHERITED = {
    "told": "target, event, time",
    "bug_traits": "title, kind, severity, panicked, labels",
}
_TABLES = (*_INHERITED, "reminders")


class History:
    """What came before one result. It is asked inside that result's transaction."""

    def __init__(self, db: Connection, result: CommitResult, now: float) -> None:
        self._db, self._sighting = db, result
        self._bug = bugs.seq_of(db, result.bug.id)
        self.now = now
        self.traits = MatchFields.of(result.crash, result.bug)
        self.is_muted = any(mute.covers(self.traits.labels) for mute in result.bug.mutes)

    def earlier_traits(self) -> Iterator[MatchFields]:
        """Each way in which the bug has crashed before, unless muted or resolved then."""
        for row in self._db.execute("SELECT * FROM bug_traits WHERE bug = ?", (self._bug,)):
            labels = json.loads(row["labels"])
            yield MatchFields(
                row["title"], row["kind"], row["severity"], bool(row["panicked"]), labels
            )

    @cached_property
    def has_new_traits(self) -> bool:
        """Whether this crash's traits are not among the earlier ones."""
        query = f"""
            SELECT 1 FROM bug_traits
            WHERE (bug, title, kind, severity, panicked, labels) = {_THESE_TRAITS}
        """
        return self._db.execute(query, self._traits_row()).fetchone() is None

    def told(self, target: str) -> dict[str, float]:
        """When `target` last had each event about the bug, since it was last resolved."""
        return {event: time for each, event, time in self._told if each == target}

    def consoles_within(self, window_s: float) -> int:
        """How many consoles had the bug in the time that led up to its latest crash."""
        count: int = self._db.execute(
            "SELECT count(*) FROM bug_consoles WHERE bug = :bug"
            " AND last_seen >= (SELECT last_seen FROM bugs WHERE seq = :bug) - :window_s",
            {"bug": self._bug, "window_s": window_s},
        ).fetchone()[0]
        return count

    def remind(self, target: str, due_at: float) -> None:
        """Count this crash towards a reminder. One that is already planned keeps its time."""
        reminders.count(self._db, self._sighting, target, due_at)

    def extend(self) -> None:
        """Make the result part of the past."""
        is_quiet = self.is_muted or self._sighting.bug.state == "resolved"
        if not is_quiet and self.has_new_traits:
            self._db.execute(
                f"INSERT INTO bug_traits SELECT * FROM (VALUES {_THESE_TRAITS})"
                f" WHERE (SELECT count(*) FROM bug_traits WHERE bug = :bug) < {MAX_TRAITS}",
                self._traits_row(),
            )

    @cached_property
    def _told(self) -> list[tuple[str, str, float]]:
        """In one row: beside a busy parser, each step of a query waits its turn for the GIL."""
        query = "SELECT json_group_array(json_array(target, event, time)) FROM told WHERE bug = ?"
        return list(json.loads(self._db.execute(query, (self._bug,)).fetchone()[0]))

    def _traits_row(self) -> dict[str, object]:
        return self.traits._asdict() | {
            "bug": self._bug,
            "title": storable(self.traits.title),
            "labels": labels_to_text(self.traits.labels),
        }


def forget_alerts(db: Connection, bug: int) -> None:
    """Let a bug that was resolved be announced again."""
    for table in ("told", "reminders"):
        db.execute(f"DELETE FROM {table} WHERE bug = ?", (bug,))


def merge(db: Connection, into: int, other: int) -> None:
    """Give one bug the alerts of another, so that neither is announced again."""
    for table in ("outbox", *_TABLES):
        db.execute(f"UPDATE OR IGNORE {table} SET bug = ? WHERE bug = ?", (into, other))
    delete(db, other)


def split(db: Connection, old: int, new: int) -> None:
    """Count a bug that was split off as announced wherever the old one was."""
    for table, columns in _INHERITED.items():
        query = f"INSERT OR IGNORE INTO {table} SELECT ?, {columns} FROM {table} WHERE bug = ?"
        db.execute(query, (new, old))


def delete(db: Connection, bug: int) -> None:
    """Drop every reference to a bug. Its alerts stay in the outbox, with their content."""
    db.execute("UPDATE outbox SET bug = NULL WHERE bug = ?", (bug,))
    for table in _TABLES:
        db.execute(f"DELETE FROM {table} WHERE bug = ?", (bug,))
