"""What only a hub keeps: how far it has read its fleet's stream, and what it could not use."""

from sqlite3 import Connection
from typing import NamedTuple

from oopswatch.store.db.codec import storable
from oopswatch.store.transactions import reads, writes

MAX_DEAD_LETTERS = 10_000
MAX_DEAD_BYTES = 64 << 20


class Offsets(NamedTuple):
    """A hub's position in one stream, as sequence numbers."""

    stream: str
    created: str
    """When the stream was made. One that is made again counts from 1 again."""
    floor: int = 0
    """Every message up to here is stored."""
    reached: int = 0
    """No message after this one is stored."""


@reads
def load_offsets(db: Connection, start: Offsets) -> Offsets:
    """The saved offsets in the stream that `start` names, else `start`."""
    query = "SELECT * FROM fleet_places WHERE stream = :stream AND created = :created"
    row = db.execute(query, start._asdict()).fetchone()
    return Offsets(*row) if row else start


@writes
def save_offsets(db: Connection, offsets: Offsets) -> None:
    """Replace a stream's offsets."""
    db.execute("INSERT OR REPLACE INTO fleet_places VALUES (?, ?, ?, ?)", offsets)


@writes
def add_dead_letter(
    db: Connection, sequence: int, subject: str, payload: bytes, reason: str, now: float
) -> bool:
    """Keep a message for a person to look at, in place of the oldest. False if it is kept."""
    query = "SELECT 1 FROM set_aside WHERE sequence = ? AND payload = ?"
    if db.execute(query, (sequence, payload)).fetchone():
        return False
    db.execute(
        "INSERT INTO set_aside (sequence, subject, fault, reason, time, bytes, payload)"
        " VALUES (?, ?, 'malformed', ?, ?, ?, ?)",
        (sequence, storable(subject), storable(reason), now, len(payload), payload),
    )
    is_over = "SELECT count(*) > ? OR total(bytes) > ? FROM set_aside"
    while db.execute(is_over, (MAX_DEAD_LETTERS, MAX_DEAD_BYTES)).fetchone()[0]:
        db.execute("DELETE FROM set_aside WHERE seq = (SELECT min(seq) FROM set_aside)")
    return True
