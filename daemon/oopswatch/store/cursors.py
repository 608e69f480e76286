"""Each stream's place, and the form in which it is stored."""

import json
from sqlite3 import Connection, Row
from typing import Literal, NamedTuple, Self

from oopswatch.store.records import Cursor

Purpose = Literal["spool", "direct", "note", "started"]
"""What a console keeps under a key: its place in its spool, its place in a file, its source's
note, or the fact that the source has run. One path may be a FIFO today and a file tomorrow."""


class Key(NamedTuple):
    """The name of one of a console's cursors."""

    purpose: str
    address: str

    @classmethod
    def parse(cls, stream: str) -> Self:
        """From what `str` gave."""
        purpose, _, address = stream.partition(" ")
        return cls(purpose, address)

    def __str__(self) -> str:
        return f"{self.purpose} {self.address}"


class Position(NamedTuple):
    """What a `spool` or `direct` cursor holds beside its offset."""

    bookmark: str | None
    """The source's own place, such as a journal's cursor."""
    reached: int
    """How far the stream had been parsed. The cursor's offset trails this."""
    origin: tuple[str | None, float | None]
    """The boot id and Unix time of the input, where the source knows them."""
    panicked_at: int | None

    @classmethod
    def of(cls, cursor: Cursor) -> Self:
        """The position in a saved cursor."""
        saved = json.loads(cursor.position or "{}")
        boot_id, written_at = saved.get("origin", (None, None))
        reached = saved.get("reached", cursor.offset)
        return cls(saved.get("bookmark"), reached, (boot_id, written_at), saved.get("panicked_at"))

    def dump(self) -> str:
        """As `Cursor.position`."""
        return json.dumps(self._asdict())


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
