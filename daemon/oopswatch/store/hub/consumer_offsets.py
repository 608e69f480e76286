"""How far a hub has read its fleet's stream."""

from sqlite3 import Connection
from typing import NamedTuple


class Offsets(NamedTuple):
    """A hub's position in one stream, as sequence numbers."""

    stream: str
    created: str
    """When the stream was made. One that is made again counts from 1 again."""
    floor: int = 0
    """Every message up to here is stored."""
    reached: int = 0
    """No message after this one is stored."""


def load(db: Connection, start: Offsets) -> Offsets:
    """The saved offsets in the stream that `start` names, else `start`."""
    query = "SELECT * FROM fleet_places WHERE stream = :stream AND created = :created"
    row = db.execute(query, start._asdict()).fetchone()
    return Offsets(*row) if row else start


def save(db: Connection, offsets: Offsets) -> None:
    """Replace a stream's offsets."""
    db.execute("INSERT OR REPLACE INTO fleet_places VALUES (?, ?, ?, ?)", offsets)
