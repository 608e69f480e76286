"""Alerts, from the transaction that raises them until their target has taken them."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from sqlite3 import Connection, Row
from typing import Any, Literal, NamedTuple

from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.db.codec import as_record, pack, storable, unpack
from oopswatch.store.errors import InvalidChange
from oopswatch.store.transactions import reads, writes

State = Literal["pending", "held", "refused", "unknown", "delivered", "digested", "skipped"]
"""An `unknown` alert may have filed its ticket: the request was sent, and the answer was lost."""

_RESEND = "UPDATE outbox SET state = 'pending', due_at = 0 WHERE"


class RateLimit(NamedTuple):
    """How many alerts a target takes one by one within a window of time."""

    alerts: int
    window_s: float


@dataclass(frozen=True, slots=True)
class Alert:
    """One message for the outbox."""

    target: str
    """The target's name. Never its address, which is secret."""
    event: str
    content: Mapping[str, Any]
    """JSON, fixed when the alert is raised, so that neither retries nor pruning change it."""
    rate_limit: RateLimit | None = None
    """Beyond it, the alert is held for a digest."""

    @property
    def console(self) -> str | None:
        """The machine that crashed, or the source that is down or back."""
        name: str | None = self.content.get("source", {}).get("name")
        return name or self.content.get("machine")


@dataclass(frozen=True, slots=True)
class Pending:
    """An alert that has yet to be delivered."""

    id: str
    """The same for every attempt."""
    alert: Alert
    raised_at: float = 0
    attempts: int = 0
    attempted_at: float = 0
    due_at: float = 0
    started: bool = False
    """Whether an action or a ticket was started for it, and no result was recorded."""
    follows: str | None = None
    """The id of the target's first alert about the same bug, if that is another one."""


class Backlog(NamedTuple):
    """One target's alerts in one state."""

    alerts: int = 0
    oldest_raised_at: float = 0


@writes
def add(
    db: Connection, alert: Alert, bug: int | None, now: float, follows: str | None = None
) -> str:
    """Queue an alert and return its id. Unless a storm holds it, it is due at once."""
    alert_id = f"msg_{uuid.uuid4().hex}"
    state = "held" if _is_throttled(db, alert, now) else "pending"
    console, content = alert.console and storable(alert.console), pack(alert.content)
    db.execute(
        "INSERT INTO outbox (id, target, event, state, console, raised_at, content, bug, follows)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (alert_id, alert.target, alert.event, state, console, now, content, bug, follows),
    )
    return alert_id


@reads
def first_for(db: Connection, target: str, limit: int) -> list[Pending]:
    """A target's pending alerts, by due time. Untried ones come first, in the order raised.

    The alerts about one source keep their order, or a late `source.down` would reopen the
    incident that `source.up` has closed.
    """
    rows = db.execute(
        """
        SELECT * FROM outbox
        WHERE state = 'pending' AND target = ? AND NOT (event LIKE 'source.%' AND EXISTS (
            SELECT 1 FROM outbox AS earlier INDEXED BY outbox_by_source
            WHERE earlier.event IN ('source.down', 'source.up')
                AND (earlier.target, earlier.console) = (outbox.target, outbox.console)
                AND earlier.seq < outbox.seq AND earlier.state IN ('pending', 'held')))
        ORDER BY due_at, seq LIMIT ?
        """,
        (target, limit),
    )
    return [as_record(Pending, row, alert=alert_in(row)) for row in rows]


@reads
def next_for(db: Connection, target: str) -> Pending | None:
    """The target's pending alert that is due first, if it has one."""
    return next(iter(first_for(db, target, 1)), None)


@writes
def note_attempt(
    db: Connection,
    alert_id: str,
    state: State,
    outcome: str,
    now: float,
    delay_s: float = 0,
    output: str = "",
) -> None:
    """Record how an attempt ended and, if the alert stays pending, how long until the next.

    Skipping an action keeps what an earlier run of it said.
    """
    db.execute(
        """
        UPDATE outbox SET state = ?1, started = FALSE,
            outcome = ?2 || iif(?1 = 'skipped', coalesce('; before that: ' || outcome, ''), ''),
            output = iif(?1 = 'skipped', output, nullif(?3, '')),
            attempts = attempts + (?1 != 'skipped'), attempted_at = ?4, due_at = ?5,
            content = iif(?1 IN ('delivered', 'skipped'), NULL, content)
        WHERE id = ?6
        """,
        (state, storable(outcome), storable(output), now, now + delay_s, alert_id),
    )


@writes
def note_attempts(db: Connection, outcomes: Mapping[str, tuple[State, str]], now: float) -> None:
    """`note_attempt` for several alerts, given each one's state and outcome by its id."""
    for alert_id, (state, outcome) in outcomes.items():
        note_attempt(db, alert_id, state, outcome, now)


@writes
def note_start(db: Connection, alert_id: str) -> None:
    """Record that an attempt is under way which must not be made twice, so that a restart knows."""
    db.execute("UPDATE outbox SET started = TRUE WHERE id = ?", (alert_id,))


@writes
def resend(db: Connection, alert_id: str, now: float) -> bool:
    """Queue a refused or unknown alert again, under the same id. False if there is no such one."""
    row = "id = ? AND state IN ('refused', 'unknown')"
    found = db.execute(
        f"SELECT expires_at FROM outbox WHERE {row}", (storable(alert_id),)
    ).fetchone()
    if found and found["expires_at"] and found["expires_at"] < now:
        raise InvalidChange(
            f"the action expired at {to_rfc3339(found['expires_at'])}, and its machine may be "
            "healthy by now: run its command by hand"
        )
    return db.execute(f"{_RESEND} {row}", (storable(alert_id),)).rowcount > 0


@writes
def resend_all(db: Connection, target: str | None = None) -> int:
    """Queue every refused alert again, or those of one target, and return how many.

    Actions and unknown alerts are left out: one is sent again only when a person names it.
    """
    query = f"""
        {_RESEND} state = 'refused' AND target = coalesce(?, target)
            AND target NOT IN (SELECT name FROM targets WHERE kind = 'action')
    """
    return db.execute(query, (target and storable(target),)).rowcount


@writes
def retry_now(db: Connection, target: str) -> int:
    """End a target's back-off and Retry-After. Returns how many alerts are pending for it."""
    db.execute("UPDATE targets SET resume_at = 0 WHERE name = ?", (storable(target),))
    query = "UPDATE outbox SET due_at = 0 WHERE state = 'pending' AND target = ?"
    return db.execute(query, (storable(target),)).rowcount


@reads
def backlogs(db: Connection, *states: State) -> dict[str, Backlog]:
    """The alerts in these states, summed up by target."""
    rows = db.execute(
        "SELECT target, count(*), min(raised_at) FROM outbox"
        f" WHERE state IN ({', '.join('?' * len(states))}) GROUP BY target",
        states,
    )
    return {target: Backlog(alerts, oldest) for target, alerts, oldest in rows}


def alert_in(row: Row) -> Alert:
    """The alert in a row of the outbox."""
    return Alert(row["target"], row["event"], unpack(row["content"], dict))


def _is_throttled(db: Connection, alert: Alert, now: float) -> bool:
    """Whether the alert's target has reached its rate limit, or is waiting for a digest."""
    if alert.rate_limit is None:
        return False
    is_throttled: bool = db.execute(
        """
        SELECT EXISTS (SELECT 1 FROM outbox WHERE state = 'held' AND target = :target)
            OR EXISTS (SELECT 1 FROM outbox WHERE target = :target
                AND raised_at BETWEEN :now - :window_s AND :now LIMIT 1 OFFSET :alerts - 1)
        """,
        alert.rate_limit._asdict() | {"target": alert.target, "now": now},
    ).fetchone()[0]
    return is_throttled
