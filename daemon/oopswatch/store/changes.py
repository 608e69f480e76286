"""Each bug's history of changes, with what it takes to undo them."""

import json
from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.queries import bugs

_DECIDED_COLUMNS = ("state", "fixed_in", "custom_title", "note", "link", "merged_into")
_DESCRIBING_COLUMNS = ("title", "kind", "file", "subsystem", "hardware_fault", "started_by")
_DECIDED_TABLES = ("mutes", "unfixed_builds")

_IS_UNDOABLE = """NOT EXISTS (
    SELECT 1 FROM changes AS part WHERE part.action = changes.action AND (
        part.before IS NULL OR EXISTS (
            SELECT 1 FROM changes AS later WHERE later.bug = part.bug AND later.action > part.action
                AND (later.before IS NOT NULL OR later.what IN ('return', 'delete')))))
"""
"""An action can be undone while it is the last that stands on each of its bugs."""


class Change(NamedTuple):
    """One line of a bug's history."""

    action: int
    """The number by which to undo it."""
    time: str
    what: str
    """The name of the command, or `return` for a resolved bug that came back."""
    summary: str
    undoable: bool


class Snapshot(NamedTuple):
    """A bug as it was before an action."""

    columns: dict[str, Any]
    tables: dict[str, list[list[Any]]]
    variants: Sequence[int]
    """Those that the action took from it."""

    def restore(self, db: Connection, bug: int) -> None:
        """Put back the columns and tables. Moving the variants is left to the caller."""
        assignments = ", ".join(f"{name} = :{name}" for name in self.columns)
        db.execute(f"UPDATE bugs SET {assignments} WHERE seq = :bug", self.columns | {"bug": bug})
        for table, rows in self.tables.items():
            db.execute(f"DELETE FROM {table} WHERE bug = ?", (bug,))
            for row in rows:
                db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)


class TriageAction:
    """One thing done to one or more bugs."""

    def __init__(self, db: Connection, what: str, now: float) -> None:
        self._db, self._what, self._now = db, what, now
        query = "SELECT coalesce(max(action), 0) + 1 FROM changes"
        self.number: int = db.execute(query).fetchone()[0]

    def log(self, bug: int, summary: str, before: Snapshot | None = None) -> None:
        """Add a line to a bug's history. Without `before`, the action cannot be undone."""
        self._db.execute(
            "INSERT INTO changes (action, bug, time, what, summary, before)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (self.number, bug, self._now, self._what, summary, before and json.dumps(before)),
        )


def snapshot(db: Connection, bug: int, losing: Sequence[int] = ()) -> Snapshot:
    """What people have decided about a bug; also its name, if it is `losing` variants."""
    columns = _DECIDED_COLUMNS + (_DESCRIBING_COLUMNS if losing else ())
    row = db.execute(f"SELECT {', '.join(columns)} FROM bugs WHERE seq = ?", (bug,)).fetchone()
    tables = {
        table: list(map(list, db.execute(f"SELECT * FROM {table} WHERE bug = ?", (bug,))))
        for table in _DECIDED_TABLES
    }
    return Snapshot(dict(row), tables, losing)


def history(db: Connection, bug_id: str) -> list[Change]:
    """The changes to a bug and to those that were merged into it, the latest first."""
    rows = db.execute(
        f"""
        SELECT action, time, what, summary, {_IS_UNDOABLE}, min(bug != :bug) FROM changes
        WHERE bug IN ({bugs.WITH_MERGED}) GROUP BY action ORDER BY action DESC
        """,
        {"bug": bugs.seq_of(db, bug_id)},
    )
    return [
        Change(action, to_rfc3339(time), what, summary, bool(undoable))
        for action, time, what, summary, undoable, _ in rows
    ]


def find(db: Connection, action: int | None) -> Change | None:
    """The action with this number, or else the latest that a person could undo."""
    wanted = "before IS NOT NULL OR what = 'delete'" if action is None else "action = :action"
    row = db.execute(
        f"SELECT action, time, what, summary, {_IS_UNDOABLE} FROM changes WHERE {wanted}"
        " ORDER BY action DESC, rowid LIMIT 1",
        {"action": str(action)},  # As text, a number of any size can be bound.
    ).fetchone()
    return Change(row[0], to_rfc3339(row[1]), row[2], row[3], bool(row[4])) if row else None


def take_snapshots(db: Connection, action: int) -> list[tuple[int, str, Snapshot]]:
    """Each bug of an action, with its summary and snapshot. The action is then marked undone."""
    query = "SELECT bug, summary, before FROM changes WHERE action = ? ORDER BY rowid"
    rows = db.execute(query, (action,)).fetchall()
    db.execute("UPDATE changes SET before = NULL WHERE action = ?", (action,))
    return [(bug, summary, Snapshot(*json.loads(before))) for bug, summary, before in rows]
