"""Holding back a target's alerts when they come too fast, until they can go out together."""

from sqlite3 import Connection
from typing import NamedTuple

from oopswatch.store.db.codec import unpack
from oopswatch.store.records import Alert

MAX_DIGEST_ENTRIES = 2_000
"""About 1 MB of JSON, which is as much as many servers take. The rest go in the next digest."""


class Held(NamedTuple):
    """The held alerts of one event about one bug."""

    latest: Alert
    alerts: int


def is_throttled(db: Connection, alert: Alert, now: float) -> bool:
    """Whether the alert's target has had its share, or is already waiting for a digest."""
    if alert.pace is None:
        return False
    raging: bool = db.execute(
        """
        SELECT EXISTS (SELECT 1 FROM outbox WHERE state = 'held' AND target = :target)
            OR EXISTS (SELECT 1 FROM outbox WHERE target = :target
                AND raised_at BETWEEN :now - :window_s AND :now LIMIT 1 OFFSET :alerts - 1)
        """,
        alert.pace._asdict() | {"target": alert.target, "now": now},
    ).fetchone()[0]
    return raging


def release_if_alone(db: Connection, target: str) -> bool:
    """Send a single held alert as it is: it says more than a digest of it would."""
    changed = db.execute(
        "UPDATE outbox SET state = 'pending' WHERE state = 'held' AND target = :target"
        " AND (SELECT count(*) FROM outbox WHERE state = 'held' AND target = :target) = 1",
        {"target": target},
    )
    return changed.rowcount > 0


def take_held(db: Connection, target: str) -> list[Held]:
    """The target's oldest held alerts, in the order raised. The caller must raise their digest."""
    groups: dict[tuple[str, int], list[int]] = {}
    rows = db.execute(
        "SELECT seq, event, coalesce(bug, -seq) FROM outbox"
        " WHERE state = 'held' AND target = ? ORDER BY seq",
        (target,),
    )
    for seq, event, subject in rows:
        if (event, subject) in groups or len(groups) < MAX_DIGEST_ENTRIES:
            groups.setdefault((event, subject), []).append(seq)
    held = [Held(_load(db, seqs[-1]), len(seqs)) for seqs in groups.values()]
    db.executemany(
        "UPDATE outbox SET state = 'digested', content = NULL WHERE seq = ?",
        ((seq,) for seqs in groups.values() for seq in seqs),
    )
    return held


def _load(db: Connection, seq: int) -> Alert:
    row = db.execute("SELECT * FROM outbox WHERE seq = ?", (seq,)).fetchone()
    return Alert(row["target"], row["event"], unpack(row["content"]))
