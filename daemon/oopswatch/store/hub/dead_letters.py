"""The messages that a hub could not use, kept for a person to look at."""

from sqlite3 import Connection

from oopswatch.store.db.codec import storable

MAX_MESSAGES = 10_000
MAX_BYTES = 64 << 20


def add(
    db: Connection, sequence: int, subject: str, payload: bytes, reason: str, now: float
) -> bool:
    """Keep a message, at the cost of the oldest if need be. False if it is kept already."""
    query = "SELECT 1 FROM set_aside WHERE sequence = ? AND payload = ?"
    if db.execute(query, (sequence, payload)).fetchone():
        return False
    db.execute(
        "INSERT INTO set_aside (sequence, subject, fault, reason, time, bytes, payload)"
        " VALUES (?, ?, 'malformed', ?, ?, ?, ?)",
        (sequence, storable(subject), storable(reason), now, len(payload), payload),
    )
    is_over = "SELECT count(*) > ? OR total(bytes) > ? FROM set_aside"
    while db.execute(is_over, (MAX_MESSAGES, MAX_BYTES)).fetchone()[0]:
        db.execute("DELETE FROM set_aside WHERE seq = (SELECT min(seq) FROM set_aside)")
    return True
