"""Where reading resumes: each stream's place, and each source's state."""

from sqlite3 import Connection
from typing import Literal, NamedTuple, Self

from oopswatch.store.db.codec import storable
from oopswatch.store.records import Cursor, SourceState
from oopswatch.store.transactions import reads

Purpose = Literal["spool", "direct"]
"""A console's place in its spool, or in a file. A path may be a FIFO today and a file tomorrow."""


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
    row = db.execute("SELECT * FROM cursors WHERE stream = ?", (storable(stream),)).fetchone()
    return Cursor(*row[1:-1]) if row else None


@reads
def load_all(db: Connection) -> dict[str, Cursor]:
    """Every cursor, by stream."""
    return {row["stream"]: Cursor(*row[1:-1]) for row in db.execute("SELECT * FROM cursors")}


def save_source(db: Connection, address: str, state: SourceState) -> None:
    """Update a source's state."""
    db.execute(
        "INSERT INTO sources VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE"
        " SET state = coalesce(?2, state), has_started = has_started OR ?3",
        (address, *state),
    )


@reads
def load_source(db: Connection, address: str) -> SourceState:
    """A source's last committed state."""
    row = db.execute("SELECT * FROM sources WHERE address = ?", (storable(address),)).fetchone()
    return SourceState(row["state"], bool(row["has_started"])) if row else SourceState()
