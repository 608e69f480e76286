"""The messages that a hub could not use, kept for a person or a later release to look at."""

import time
from sqlite3 import Connection

from oopswatch.store.db.codec import storable

MAX_MESSAGES = 10_000
MAX_BYTES = 64 << 20
"""Limits for each fault, so that malformed messages push out no real crash."""


def add(
    db: Connection, sequence: int, subject: str, payload: bytes, fault: str, reason: str
) -> bool:
    """Keep a message. False if it is kept already."""
    query = "SELECT 1 FROM set_aside WHERE sequence = ? AND payload = ?"
    if db.execute(query, (sequence, payload)).fetchone():
        return False
    db.execute(
        "INSERT INTO set_aside (sequence, subject, fault, reason, time, bytes, payload)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        (sequence, storable(subject), fault, storable(reason), time.time(), len(payload), payload),
    )
    while _is_over_the_limits(db, fault):
        db.execute(
            "DELETE FROM set_aside WHERE seq = (SELECT min(seq) FROM set_aside WHERE fault = ?)",
            (fault,),
        )
    return True


def find(db: Connection, fault: str) -> list[int]:
    """The rows of the messages with this fault, the oldest first."""
    rows = db.execute("SELECT seq FROM set_aside WHERE fault = ? ORDER BY seq", (fault,))
    return [seq for (seq,) in rows]


def load(db: Connection, seq: int) -> tuple[int, str, bytes] | None:
    """A message's sequence number, subject and payload."""
    query = "SELECT sequence, subject, payload FROM set_aside WHERE seq = ?"
    row = db.execute(query, (seq,)).fetchone()
    return (row["sequence"], row["subject"], row["payload"]) if row else None


def delete(db: Connection, seq: int) -> None:
    """Drop a message that has been taken in after all."""
    db.execute("DELETE FROM set_aside WHERE seq = ?", (seq,))


def _is_over_the_limits(db: Connection, fault: str) -> bool:
    query = "SELECT count(*) > ? OR total(bytes) > ? FROM set_aside WHERE fault = ?"
    return bool(db.execute(query, (MAX_MESSAGES, MAX_BYTES, fault)).fetchone()[0])
