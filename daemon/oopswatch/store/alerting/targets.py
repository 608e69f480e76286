"""What is kept about each target: how its attempts went, and its pause."""

from collections.abc import Mapping
from contextlib import suppress
from sqlite3 import Connection
from typing import Literal, NamedTuple

from oopswatch.store.alerting import outbox
from oopswatch.store.db.codec import storable
from oopswatch.store.errors import InvalidChange
from oopswatch.store.queries import bugs
from oopswatch.store.transactions import reads, writes
from oopswatch.store.triage import decisions

Kind = Literal["webhook", "action", "mail", "kubernetes", "fleet"]


class Attempt(NamedTuple):
    """How one attempt ended, and what follows from it."""

    state: outbox.State
    reason: str
    output: str
    link: str | None
    """The URL of the ticket that it filed."""
    delay_s: float
    """Until this alert is due again."""
    pause_s: float
    """Until any alert is sent to the target again."""


@writes
def configure(db: Connection, kinds: Mapping[str, Kind]) -> None:
    """Record which targets the daemon has now, by name."""
    db.execute("UPDATE targets SET configured = FALSE")
    db.executemany(
        "INSERT INTO targets (name, kind) VALUES (?, ?)"
        " ON CONFLICT DO UPDATE SET kind = excluded.kind, configured = TRUE",
        kinds.items(),
    )


@writes
def note_problem(db: Connection, target: str, kind: Kind, problem: str | None) -> None:
    """Record why a target cannot be reached, or that it can."""
    db.execute(
        "INSERT INTO targets (name, kind, problem) VALUES (?, ?, ?)"
        " ON CONFLICT DO UPDATE SET problem = excluded.problem",
        (target, kind, problem and storable(problem)),
    )


@reads
def due(db: Connection, target: str, limit: int, now: float) -> tuple[list[outbox.Pending], float]:
    """The target's first alerts that are due, and the seconds until another one is."""
    row = db.execute("SELECT * FROM targets WHERE name = ?", (target,)).fetchone()
    if row and (pause_s := _wait_s(row["paused_at"], row["resume_at"], now)):
        return [], pause_s
    queue = outbox.first_for(db, target, limit)
    waits_s = [_wait_s(each.attempted_at, each.due_at, now) for each in queue]
    ready = [each for each, wait_s in zip(queue, waits_s, strict=True) if not wait_s]
    return ready, min(filter(None, waits_s), default=float("inf"))


@writes
def record(db: Connection, pending: outbox.Pending, attempt: Attempt, now: float) -> None:
    """Record an attempt. A ticket that it filed becomes the link of a bug that has none."""
    state, reason = attempt.state, attempt.reason
    outbox.note_attempt(db, pending.id, state, reason, now, attempt.delay_s, attempt.output)
    if state != "skipped":
        problem = None if state == "delivered" else storable(reason)
        db.execute(
            "UPDATE targets SET problem = ?, paused_at = ?, resume_at = ? WHERE name = ?",
            (problem, now, attempt.pause_s and now + attempt.pause_s, pending.alert.target),
        )
    if attempt.link:
        (seq,) = db.execute("SELECT bug FROM outbox WHERE id = ?", (pending.id,)).fetchone()
        if seq is not None and not (bug := bugs.load(db, seq)).link:
            with suppress(InvalidChange):  # The outcome still shows it.
                decisions.link(db, now, None, [bug.id], attempt.link)


def _wait_s(since: float, until: float, now: float) -> float:
    """What is left of a wait. Setting the clock back to before its start ends it."""
    return until - now if since <= now < until else 0
