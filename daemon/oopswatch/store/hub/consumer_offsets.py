"""How far a hub has read its fleet's stream."""

from sqlite3 import Connection
from typing import NamedTuple


class Place(NamedTuple):
    """Sequence numbers in one stream."""

    stream: str
    created: str
    """When the stream was made. One that is made again counts from 1 again."""
    floor: int = 0
    """Every message up to here is stored."""
    reached: int = 0
    """None after this one is."""


def load(db: Connection, start: Place) -> Place:
    """The saved place in the stream that `start` names, else `start`."""
    query = "SELECT * FROM fleet_places WHERE stream = :stream AND created = :created"
    row = db.execute(query, start._asdict()).fetchone()
    return Place(*row) if row else start


def save(db: Connection, place: Place) -> None:
    """Replace a stream's place."""
    db.execute("INSERT OR REPLACE INTO fleet_places VALUES (?, ?, ?, ?)", place)
