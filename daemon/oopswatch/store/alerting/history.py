"""What has been seen of a bug and sent about it, which decides its next alerts."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from sqlite3 import Connection
from typing import NamedTuple, Self

from oopswatch.kernel import Crash, Severity
from oopswatch.store.alerting import reminders
from oopswatch.store.db.codec import labels_to_text, storable
from oopswatch.store.queries import bugs
from oopswatch.store.records import Bug, CommitResult, is_sound

MAX_MATCH_FIELDS = 256
"""Rows for one bug. Labels that differ on every console would otherwise make a row for each."""

_COLUMNS = "title, kind, severity, panicked, labels, file, subsystem"
_VALUES = "(:bug, :title, :kind, :severity, :panicked, :labels, :file, :subsystem)"

_COPIED_BY_SPLIT = {
    "sent_events": "target, event, time",
    "announced_machines": "target, machine",
    "bug_match_fields": _COLUMNS,
}
_TABLES = (*_COPIED_BY_SPLIT, "reminders", "first_alerts")


class MatchFields(NamedTuple):
    """All that a target's rules can ask about a crash."""

    title: str
    kind: str
    severity: Severity
    panicked: bool
    labels: Mapping[str, str]
    file: str = ""
    subsystem: str = ""

    @classmethod
    def of(cls, crash: Crash, bug: Bug) -> Self:
        """A crash's fields. One that is too damaged for its title to be trusted takes the bug's."""
        is_trusted = is_sound(crash) or crash.title in bug.keys
        title, of = (crash.title, crash) if is_trusted else (bug.keys[0], bug)
        place = of.file or "", of.subsystem or ""
        return cls(title, of.kind, of.severity, crash.panicked, crash.labels, *place)


class History:
    """What came before one stored crash. It is used inside that crash's transaction."""

    def __init__(self, db: Connection, result: CommitResult, now: float) -> None:
        self._db, self._result = db, result
        self._bug = bugs.seq_of(db, result.bug.id)
        self.now = now
        self.fields = MatchFields.of(result.crash, result.bug)
        self.is_muted = any(mute.covers(self.fields.labels) for mute in result.bug.mutes)

    def earlier_fields(self) -> Iterator[MatchFields]:
        """Each way in which the bug has crashed before, unless it was muted or resolved then."""
        query = f"SELECT {_COLUMNS} FROM bug_match_fields WHERE bug = ?"
        for row in self._db.execute(query, (self._bug,)):
            fields = MatchFields(*row)
            yield fields._replace(panicked=bool(fields.panicked), labels=json.loads(row["labels"]))

    @cached_property
    def has_new_fields(self) -> bool:
        """Whether this crash's fields are not among the earlier ones."""
        query = f"SELECT 1 FROM bug_match_fields WHERE (bug, {_COLUMNS}) = {_VALUES}"
        return self._db.execute(query, self._fields_row()).fetchone() is None

    def sent_to(self, target: str) -> dict[str, float]:
        """When `target` last had each event about the bug, since it was last resolved."""
        return {event: time for each, event, time in self._sent if each == target}

    def was_ever_sent_to(self, target: str) -> bool:
        """Whether `target` has had any alert about the bug, even before it was resolved."""
        query = "SELECT 1 FROM first_alerts WHERE bug = ? AND target = ?"
        return self._db.execute(query, (self._bug, target)).fetchone() is not None

    def consoles_within(self, window_s: float) -> int:
        """How many consoles had the bug in the time that led up to its latest crash."""
        count: int = self._db.execute(
            "SELECT count(*) FROM bug_consoles WHERE bug = :bug"
            " AND last_seen >= (SELECT last_seen FROM bugs WHERE seq = :bug) - :window_s",
            {"bug": self._bug, "window_s": window_s},
        ).fetchone()[0]
        return count

    def add_machine(self, target: str, machine: str) -> bool:
        """Record that a machine has this fault, and return whether that is news to `target`."""
        query = "INSERT OR IGNORE INTO announced_machines VALUES (?, ?, ?)"
        return self._db.execute(query, (self._bug, target, storable(machine))).rowcount > 0

    def remind(self, target: str, due_at: float) -> None:
        """Count this crash towards a reminder. One that is already planned keeps its time."""
        assert self._bug is not None
        reminders.count(self._db, self._bug, self._result.crash, target, due_at)

    def extend(self) -> None:
        """Add this crash's fields to the earlier ones."""
        is_quiet = self.is_muted or self._result.bug.state == "resolved"
        if not is_quiet and self.has_new_fields:
            self._db.execute(
                f"INSERT INTO bug_match_fields SELECT * FROM (VALUES {_VALUES})"
                " WHERE (SELECT count(*) FROM bug_match_fields WHERE bug = :bug) < :limit",
                self._fields_row() | {"limit": MAX_MATCH_FIELDS},
            )

    @cached_property
    def _sent(self) -> list[tuple[str, str, float]]:
        # Read as one row: beside a busy parser, each row of a query waits its turn for the GIL.
        query = """
            SELECT json_group_array(json_array(target, event, time)) FROM sent_events WHERE bug = ?
        """
        return list(json.loads(self._db.execute(query, (self._bug,)).fetchone()[0]))

    def _fields_row(self) -> dict[str, object]:
        row = self.fields._asdict() | {"labels": labels_to_text(self.fields.labels)}
        texts = {name: storable(row[name]) for name in ("title", "file", "subsystem")}
        return row | texts | {"bug": self._bug}


def forget_alerts(db: Connection, bug: int) -> None:
    """Let a bug that was resolved be announced again."""
    for table in ("sent_events", "reminders", "announced_machines"):
        db.execute(f"DELETE FROM {table} WHERE bug = ?", (bug,))


def merge(db: Connection, into: int, other: int) -> None:
    """Give one bug the alerts of another, so that neither is announced again."""
    for table in ("outbox", *_TABLES):
        db.execute(f"UPDATE OR IGNORE {table} SET bug = ? WHERE bug = ?", (into, other))
    delete(db, other)


def split(db: Connection, old: int, new: int) -> None:
    """Count a bug that was split off as announced wherever the old one was."""
    for table, columns in _COPIED_BY_SPLIT.items():
        query = f"INSERT OR IGNORE INTO {table} SELECT ?, {columns} FROM {table} WHERE bug = ?"
        db.execute(query, (new, old))


def delete(db: Connection, bug: int) -> None:
    """Drop every reference to a bug. Its alerts stay in the outbox, with their content."""
    db.execute("UPDATE outbox SET bug = NULL WHERE bug = ?", (bug,))
    for table in _TABLES:
        db.execute(f"DELETE FROM {table} WHERE bug = ?", (bug,))
