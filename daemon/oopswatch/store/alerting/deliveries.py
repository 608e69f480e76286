"""The outbox, as people see it: what became of each alert, without its content."""

from sqlite3 import Connection, Row
from typing import NamedTuple

from oopswatch.store.alerting.outbox import State
from oopswatch.store.db.codec import storable, to_rfc3339
from oopswatch.store.db.paging import Page, Window, fetch

STATES: tuple[State, ...] = ("pending", "held", "refused", "delivered", "digested")

_SELECT = """
    SELECT outbox.seq, outbox.id, target, event, outbox.state, raised_at, attempts, attempted_at,
        due_at, outcome, bugs.id AS bug_id, title
    FROM outbox LEFT JOIN bugs ON bug = bugs.seq
"""


class Delivery(NamedTuple):
    """One alert to one webhook."""

    id: str
    webhook: str
    event: str
    state: State
    bug: str | None
    title: str | None
    raised: str
    attempts: int
    outcome: str | None
    """Of the last attempt."""
    next_attempt: str | None


def find(db: Connection, state: State | None, window: Window) -> Page[Delivery]:
    """The deliveries in one state or in any, the latest first."""
    select = f"{_SELECT} WHERE coalesce(outbox.state = :state, TRUE)"
    return fetch(db, select, {"state": state}, ("seq",), window, _delivery)


def by_id(db: Connection, alert_id: str) -> Delivery | None:
    """The delivery with this whole id."""
    row = db.execute(f"{_SELECT} WHERE outbox.id = ?", (storable(alert_id),)).fetchone()
    return _delivery(row) if row else None


def count_by_state(db: Connection) -> dict[State, int]:
    """How many deliveries are in each state."""
    rows = db.execute("SELECT state, count(*) FROM outbox GROUP BY state")
    return dict.fromkeys(STATES, 0) | dict(rows)


def _delivery(row: Row) -> Delivery:
    is_waiting = row["state"] == "pending" and row["due_at"] > 0
    return Delivery(
        id=row["id"],
        webhook=row["target"],
        event=row["event"],
        state=row["state"],
        bug=row["bug_id"],
        title=row["title"],
        raised=to_rfc3339(row["raised_at"]),
        attempts=row["attempts"],
        outcome=row["outcome"],
        next_attempt=to_rfc3339(row["due_at"]) if is_waiting else None,
    )
