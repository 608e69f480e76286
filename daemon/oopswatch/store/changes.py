"""Each bug's history of changes, with what it takes to undo them."""

import json
from collections.abc import Awaitable, Callable, Sequence
from sqlite3 import Connection, Row
from typing import Any, Concatenate, Generic, NamedTuple

from msgspec import Struct

from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.db.codec import storable
from oopswatch.store.queries import bugs
from oopswatch.store.records import Bug
from oopswatch.store.transactions import Client, P, reads, writes

_DECIDED_COLUMNS = (
    *("state", "fixed_in", "fixed_releases", "custom_title", "merged_into"),
    *("note", "link", "own_note", "own_link"),
)
_DESCRIBING_COLUMNS = (
    *("title", "kind", "hardware_fault", "started_by"),
    *("file", "subsystem", "suspect", "suspect_file", "suspect_subsystem"),
)
_DECIDED_TABLES = ("mutes", "unfixed_builds")

# An action can be undone while it is the last that stands on each of its bugs.
_SELECT = """
    SELECT action, time, what, summary, who,
        iif(what = 'note', json_extract(before, '$[0].note'), NULL) AS replaced,
        (SELECT json_group_array(id) FROM changes AS part JOIN bugs ON seq = part.bug
            WHERE part.action = changes.action) AS ids,
        NOT EXISTS (
            SELECT 1 FROM changes AS part WHERE part.action = changes.action AND (
                part.before IS NULL OR EXISTS (
                    SELECT 1 FROM changes AS later
                    WHERE later.bug = part.bug AND later.action > part.action
                        AND (later.before IS NOT NULL OR later.what IN ('return', 'delete'))))
        ) AS undoable
"""


class Change(Struct, frozen=True):
    """One line of a bug's history."""

    action: int
    """The number by which to undo it."""
    time: str
    what: str
    """The name of the command, or `return` for a resolved bug that came back."""
    summary: str
    undoable: bool
    who: str | None
    """None if the daemon did it, or the person is not known."""
    bugs: list[str]
    """The ids of all that the action changed, and that undoing it would."""
    replaced: str | None
    """The note that it replaced."""


class Snapshot(NamedTuple):
    """A bug as it was before an action."""

    columns: dict[str, Any]
    tables: dict[str, list[list[Any]]]
    variants: Sequence[int]
    """Those whose home it was, if the action could change that."""

    def restore(self, db: Connection, bug: int) -> None:
        """Put it all back. Moving the variants to where their homes lead is left to the caller."""
        assignments = ", ".join(f"{name} = :{name}" for name in self.columns)
        db.execute(f"UPDATE bugs SET {assignments} WHERE seq = :bug", self.columns | {"bug": bug})
        for table, rows in self.tables.items():
            db.execute(f"DELETE FROM {table} WHERE bug = ?", (bug,))
            for row in rows:
                db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        query = "UPDATE variants SET home = ? WHERE seq = ?"
        db.executemany(query, ((bug, variant) for variant in self.variants))


class TriageResult(NamedTuple):
    """What an action did."""

    action: int
    """The number by which to undo it."""
    summary: str
    bugs: list[Bug]
    undoable: bool = True


class TriageAction:
    """One thing done to one or more bugs, in the transaction of `db`."""

    def __init__(self, db: Connection, what: str, now: float, who: str | None = None) -> None:
        self.db, self.now, self._done = db, now, (now, what, who and storable(who))
        query = "SELECT coalesce(max(action), 0) + 1 FROM changes"
        self.number: int = db.execute(query).fetchone()[0]

    def log(self, bug: int, summary: str, before: Snapshot | None = None) -> None:
        """Add a line to a bug's history. Without `before`, the action cannot be undone."""
        self.db.execute(
            "INSERT INTO changes (action, bug, time, what, who, summary, before)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (self.number, bug, *self._done, storable(summary), before and json.dumps(before)),
        )

    def result(self, summary: str, changed: Sequence[int]) -> TriageResult:
        """What to tell whoever asked, with these bugs as they are now."""
        return TriageResult(self.number, summary, [bugs.load(self.db, bug) for bug in changed])


class Decision(Generic[P]):
    """Declares a decision. It is given one action, of its own name, to log all its changes in.

    As a method of a `Client` it takes just its own arguments: the time and person are the client's.
    """

    def __init__(self, decide: Callable[Concatenate[TriageAction, P], TriageResult]) -> None:
        self._decide, self.__doc__ = decide, decide.__doc__

    def __call__(
        self, db: Connection, now: float, who: str | None, /, *args: P.args, **kwargs: P.kwargs
    ) -> TriageResult:
        return self._decide(TriageAction(db, self._decide.__name__, now, who), *args, **kwargs)

    def __get__(self, client: Client, owner: type) -> Callable[P, Awaitable[TriageResult]]:
        now, who = client.clock.now, client.who
        return lambda *args, **kwargs: writes(self)(client.store, now(), who, *args, **kwargs)


def snapshot(db: Connection, bug: int, *, is_split: bool = False) -> Snapshot:
    """What people have decided about a bug; before a split, also its name and its variants."""
    columns = _DECIDED_COLUMNS + (_DESCRIBING_COLUMNS if is_split else ())
    row = db.execute(f"SELECT {', '.join(columns)} FROM bugs WHERE seq = ?", (bug,)).fetchone()
    tables = {
        table: list(map(list, db.execute(f"SELECT * FROM {table} WHERE bug = ?", (bug,))))
        for table in _DECIDED_TABLES
    }
    own = db.execute("SELECT seq FROM variants WHERE home = ?", (bug,)) if is_split else ()
    return Snapshot(dict(row), tables, [seq for (seq,) in own])


@reads
def history(db: Connection, bug_id: str) -> list[Change]:
    """The changes to a bug and to those that were merged into it, the latest first."""
    rows = db.execute(
        f"{_SELECT}, min(bug != :bug) FROM changes"
        f" WHERE bug IN ({bugs.WITH_MERGED}) GROUP BY action ORDER BY action DESC",
        {"bug": bugs.seq_of(db, bug_id)},
    )
    return list(map(_change, rows))


def find(db: Connection, action: int | None) -> Change | None:
    """The action with this number, or else the latest that a person could undo."""
    wanted = "before IS NOT NULL OR what = 'delete'" if action is None else "action = :action"
    row = db.execute(
        f"{_SELECT} FROM changes WHERE {wanted} ORDER BY action DESC, rowid LIMIT 1",
        {"action": str(action)},  # As text, a number of any size can be bound.
    ).fetchone()
    return _change(row) if row else None


def take_snapshots(db: Connection, action: int) -> list[tuple[int, str, Snapshot]]:
    """Each bug of an action, with its summary and snapshot. The action is then marked undone."""
    query = "SELECT bug, summary, before FROM changes WHERE action = ? ORDER BY rowid"
    rows = db.execute(query, (action,)).fetchall()
    db.execute("UPDATE changes SET before = NULL WHERE action = ?", (action,))
    return [(bug, summary, Snapshot(*json.loads(before))) for bug, summary, before in rows]


def _change(row: Row) -> Change:
    action, time, what, summary, who, replaced, ids, undoable, *_ = row
    return Change(
        action, to_rfc3339(time), what, summary, bool(undoable), who, json.loads(ids), replaced
    )
