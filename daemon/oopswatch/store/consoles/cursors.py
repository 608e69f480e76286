"""Each stream's place."""

import json
from sqlite3 import Connection, Row

from oopswatch.store.records import Cursor


def save(db: Connection, stream: str, cursor: Cursor, now: float) -> None:
    """Replace a stream's cursor."""
    state = json.dumps({"memory": cursor.memory, "position": cursor.position})
    db.execute(
        "INSERT OR REPLACE INTO cursors (stream, generation, offset, state, saved_at)"
        " VALUES (?, ?, ?, ?, ?)",
        (stream, cursor.generation, cursor.offset, state, now),
    )


def load(db: Connection, stream: str) -> Cursor | None:
    """A stream's cursor; None if it has never had one."""
    row = db.execute("SELECT * FROM cursors WHERE stream = ?", (stream,)).fetchone()
    return _cursor(row) if row else None


def load_all(db: Connection) -> dict[str, Cursor]:
    """Every cursor, by stream."""
    return {row["stream"]: _cursor(row) for row in db.execute("SELECT * FROM cursors")}


def _cursor(row: Row) -> Cursor:
    return Cursor(row["generation"], row["offset"], **json.loads(row["state"]))
