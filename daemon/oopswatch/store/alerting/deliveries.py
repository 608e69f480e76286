"""The outbox as people see it: what became of each alert, and how each target is doing."""

from sqlite3 import Connection, Row
from typing import get_args

from msgspec import Struct

from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.alerting.outbox import State
from oopswatch.store.alerting.targets import Kind
from oopswatch.store.db.codec import as_record, storable
from oopswatch.store.db.paging import Page, Window, fetch
from oopswatch.store.errors import UnknownId
from oopswatch.store.queries import bugs
from oopswatch.store.transactions import reads

STATES: tuple[State, ...] = get_args(State)

_NOW = "((julianday() - julianday('1970-01-01')) * 86400)"
_SELECT = f"""
    SELECT outbox.seq, outbox.id, target, event, outbox.state, raised_at, attempts, outcome,
        console, digest, started, output, bugs.id AS bug_id, title, distinction,
        coalesce(expires_at < {_NOW}, FALSE) AS expired,
        iif(configured, targets.kind, NULL) AS kind, problem IS NOT NULL AS is_failing,
        resume_at > {_NOW} AS is_paused,
        max(due_at, iif(resume_at > {_NOW}, resume_at, 0)) AS next_at,
        (SELECT state FROM outbox AS other WHERE other.id = outbox.digest) AS digest_state
    FROM outbox LEFT JOIN bugs ON bug = bugs.seq LEFT JOIN targets ON target = name
"""
_TESTS = {
    "state": "outbox.state = :state",
    "target": "target = :target",
    "digest": "digest = :digest",
    "id": f"bug IN ({bugs.WITH_MERGED.replace(':bug', '(SELECT seq FROM bugs WHERE id = :id)')})",
}


class Delivery(Struct, frozen=True):
    """One alert to one target."""

    id: str
    webhook: str
    """The target's name, whatever its kind."""
    event: str
    state: State
    bug: str | None
    title: str | None
    raised: str
    attempts: int
    outcome: str | None
    """Of the last attempt."""
    next_attempt: str | None
    kind: Kind | None
    """None if no target has that name any more."""
    console: str | None
    waiting: str | None
    """Why a pending or held alert has not been delivered yet."""
    digest: str | None
    """The id of the digest that carries it."""
    digest_state: State | None
    distinction: str | None
    """What tells its bug from others with the title."""
    expired: bool
    """Whether it is an action that can no longer be run again."""
    output: str | None
    """The end of what an action printed, or a mail server's reply."""


class TargetStatus(Struct, frozen=True):
    """A target that is configured, or that still has alerts waiting or refused."""

    name: str
    kind: Kind | None
    """None if it is not configured any more."""
    pending: int
    """Held alerts included."""
    refused: int
    """Unknown alerts included: both wait for a person."""
    problem: str | None
    """Why its last attempt failed, if it did."""
    next_attempt: str | None
    """Set while it has only alerts that wait for a retry."""


@reads
def find(
    db: Connection,
    state: State | None,
    window: Window,
    *,
    target: str | None = None,
    digest: str | None = None,
    bug: str | None = None,
) -> Page[Delivery]:
    """The deliveries that match every argument that is given, the latest first."""
    where, values = _conditions(state, target, digest, bug)
    select = f"{_SELECT} WHERE {where}"
    return fetch(db, select, values, ("seq",), window, _delivery)


@reads
def get(db: Connection, alert_id: str) -> Delivery:
    """The delivery with this whole id."""
    if row := db.execute(f"{_SELECT} WHERE outbox.id = ?", (storable(alert_id),)).fetchone():
        return _delivery(row)
    raise UnknownId(f"no alert has the id {alert_id!r}")


@reads
def count_by_state(
    db: Connection, target: str | None = None, *, digest: str | None = None, bug: str | None = None
) -> dict[State, int]:
    """How many deliveries `find` gives in each state."""
    where, values = _conditions(None, target, digest, bug)
    rows = db.execute(f"SELECT state, count(*) FROM outbox WHERE {where} GROUP BY state", values)
    return dict.fromkeys(STATES, 0) | dict(rows)


@reads
def targets(db: Connection) -> list[TargetStatus]:
    """How each target is doing, by name."""
    rows = db.execute(
        f"""
        SELECT name, iif(configured, kind, NULL),
            (SELECT count(*) FROM outbox WHERE state IN ('pending', 'held') AND target = name)
                AS pending,
            (SELECT count(*) FROM outbox WHERE state IN ('refused', 'unknown') AND target = name)
                AS refused,
            problem,
            (SELECT max(min(due_at), iif(resume_at > {_NOW}, resume_at, 0)) FROM outbox
                WHERE state = 'pending' AND target = name)
        FROM targets WHERE configured OR pending OR refused ORDER BY name
        """
    )
    return [
        TargetStatus(name, kind, pending, refused, problem, to_rfc3339(at) if at else None)
        for name, kind, pending, refused, problem, at in rows
    ]


def _conditions(
    state: State | None, target: str | None, digest: str | None, bug: str | None
) -> tuple[str, dict[str, str]]:
    asked = {"state": state, "target": target, "digest": digest, "id": bug}
    values = {name: storable(value) for name, value in asked.items() if value is not None}
    return " AND ".join(_TESTS[name] for name in values) or "TRUE", values


def _delivery(row: Row) -> Delivery:
    is_planned = row["state"] == "pending" and row["kind"] and row["next_at"]
    return as_record(
        Delivery,
        row,
        webhook=row["target"],
        bug=row["bug_id"],
        raised=to_rfc3339(row["raised_at"]),
        next_attempt=to_rfc3339(row["next_at"]) if is_planned else None,
        waiting=_why_waiting(row) if row["state"] in ("pending", "held") else None,
    )


def _why_waiting(row: Row) -> str:
    if row["kind"] is None:
        return "no target has this name any more"
    if row["state"] == "held":
        return "held for the next digest"
    if row["started"]:
        return "started, with no result yet"
    if row["attempts"] and row["next_at"]:
        return "to be tried again"
    is_held_up = row["is_paused"] or (row["is_failing"] and row["kind"] == "fleet")
    return "the target is failing, or asked to wait" if is_held_up else "waiting its turn"
