"""Each stream's place, and the form in which it is stored."""

from sqlite3 import Connection
from typing import Literal, NamedTuple, Self

from oopswatch.store.records import Cursor
from oopswatch.store.transactions import reads

Purpose = Literal["spool", "direct", "note", "started"]
"""What a console keeps under a key: its place in its spool, its place in a file, its source's
note, or the fact that the source has run. One path may be a FIFO today and a file tomorrow."""


class CursorKey(NamedTuple):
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


def save(db: Connection, stream: str, cursor: Cursor, now: float) -> None:
    """Replace a stream's cursor."""
    marks = ", ".join("?" * len(cursor))
    db.execute(f"INSERT OR REPLACE INTO cursors VALUES (?, {marks}, ?)", (stream, *cursor, now))


@reads
def load(db: Connection, stream: str) -> Cursor | None:
    """A stream's cursor; None if it has never had one."""
    row = db.execute("SELECT * FROM cursors WHERE stream = ?", (stream,)).fetchone()
    return Cursor(*row[1:-1]) if row else None


@reads
def load_all(db: Connection) -> dict[str, Cursor]:
    """Every cursor, by stream."""
    return {row["stream"]: Cursor(*row[1:-1]) for row in db.execute("SELECT * FROM cursors")}
