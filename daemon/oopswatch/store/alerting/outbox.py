"""Alerts, from the transaction that raises them until their target has taken them."""

import uuid
from dataclasses import dataclass
from sqlite3 import Connection, Row
from typing import Literal, NamedTuple

from oopswatch.store.alerting import throttle
from oopswatch.store.db.codec import pack, storable, unpack
from oopswatch.store.records import Alert

State = Literal["held", "digested", "pending", "delivered", "refused"]

_RESEND = "UPDATE outbox SET state = 'pending', due_at = 0 WHERE state = 'refused'"


@dataclass(frozen=True, slots=True)
class Pending:
    """An alert that has yet to be delivered."""

    id: str
    """The same for every attempt."""
    alert: Alert
    attempts: int
    attempted_at: float
    due_at: float


class Backlog(NamedTuple):
    """One target's alerts in one state."""

    alerts: int = 0
    oldest_raised_at: float = 0


def add(db: Connection, alert: Alert, bug_id: str | None, now: float) -> None:
    """Queue an alert. Unless a storm holds it, it is due at once, whatever the clock does next."""
    state = "held" if throttle.is_throttled(db, alert, now) else "pending"
    alert_id = f"msg_{uuid.uuid4().hex}"
    (bug,) = db.execute(
        "INSERT INTO outbox (id, target, event, bug, state, raised_at, content)"
        " VALUES (?, ?, ?, (SELECT seq FROM bugs WHERE id = ?), ?, ?, ?) RETURNING bug",
        (alert_id, alert.target, alert.event, bug_id, state, now, pack(alert.content)),
    ).fetchone()
    if bug is not None:
        db.execute(
            "INSERT OR REPLACE INTO told (bug, target, event, time) VALUES (?, ?, ?, ?)",
            (bug, alert.target, alert.event, now),
        )
        db.execute("DELETE FROM reminders WHERE bug = ? AND target = ?", (bug, alert.target))


def resend(db: Connection, alert_id: str) -> bool:
    """Queue a refused alert again, under the same id. False if there is no such alert."""
    return db.execute(f"{_RESEND} AND id = ?", (storable(alert_id),)).rowcount > 0


def resend_all(db: Connection, target: str | None = None) -> int:
    """Queue every refused alert again, or those of one target. Returns how many."""
    query = f"{_RESEND} AND target = coalesce(?, target)"
    return db.execute(query, (target and storable(target),)).rowcount


def next_for(db: Connection, target: str) -> Pending | None:
    """The alert that is due first. Untried ones come before retries, in the order raised."""
    return next(iter(first_for(db, target, 1)), None)


def first_for(db: Connection, target: str, limit: int) -> list[Pending]:
    """`next_for`, and those that follow it."""
    rows = db.execute(
        "SELECT * FROM outbox WHERE state = 'pending' AND target = ? ORDER BY due_at, seq LIMIT ?",
        (target, limit),
    )
    return [_pending(row) for row in rows]


def note_attempt(
    db: Connection, alert_id: str, state: State, outcome: str, now: float, delay_s: float = 0
) -> None:
    """Record how an attempt ended and, if the alert stays pending, how long until the next."""
    db.execute(
        """
        UPDATE outbox SET state = :state, outcome = :outcome, attempts = attempts + 1,
            attempted_at = :now, due_at = :due_at,
            content = iif(:state = 'delivered', NULL, content)
        WHERE id = :id
        """,
        {"id": alert_id, "state": state, "outcome": outcome, "now": now, "due_at": now + delay_s},
    )


def hold(db: Connection, target: str, now: float, delay_s: float) -> None:
    """Let none of a target's pending alerts fall due for a while."""
    db.execute(
        "UPDATE outbox SET attempted_at = :now, due_at = :until"
        " WHERE state = 'pending' AND target = :target AND due_at < :until",
        {"target": target, "now": now, "until": now + delay_s},
    )


def backlogs(db: Connection, state: State) -> dict[str, Backlog]:
    """The alerts in one state, summed up by target."""
    rows = db.execute(
        "SELECT target, count(*), min(raised_at) FROM outbox WHERE state = ? GROUP BY target",
        (state,),
    )
    return {target: Backlog(alerts, oldest) for target, alerts, oldest in rows}


def _pending(row: Row) -> Pending:
    alert = Alert(row["target"], row["event"], unpack(row["content"]))
    return Pending(row["id"], alert, row["attempts"], row["attempted_at"], row["due_at"])
