"""Whether an action may run, which is decided in the transaction that records its start."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.alerting import outbox
from oopswatch.store.db.codec import storable
from oopswatch.store.machines import boots
from oopswatch.store.transactions import writes


class Terms(NamedTuple):
    """When one run of an action is right."""

    happened_at: float
    expire_after_s: float
    cooldown_s: float
    later_boots: int
    """How many boots its machine may have had since the crash."""
    if_left_dead: Sequence[outbox.Alert] | None
    """What a cool-down raises; None if the crash did not stop its machine."""


@writes
def start(db: Connection, pending: outbox.Pending, terms: Terms, now: float) -> str | None:
    """Record that an action is about to run, so that a restart knows; or else say why it is not."""
    crash = pending.alert.content["crash"] or {}
    run: dict[str, Any] = {
        "id": pending.id,
        "target": pending.alert.target,
        "machine": storable(pending.alert.console or ""),
        "dead_boot": None if terms.if_left_dead is None else crash.get("boot"),
        "cooldown_s": terms.cooldown_s,
        "expires_at": terms.happened_at + terms.expire_after_s,
        "now": now,
    }
    if now > run["expires_at"]:
        return f"it expired {terms.expire_after_s:g} s after {to_rfc3339(terms.happened_at)}"
    if crash and boots.since(db, run["machine"], crash, terms.happened_at) > terms.later_boots:
        return "the boot that crashed is over"
    db.execute(
        "DELETE FROM cooldowns WHERE target = :target"
        " AND (abs(:now - started_at) >= :cooldown_s OR alert = :id)",
        run,
    )
    query = "SELECT announced OR dead_boot = :dead_boot FROM cooldowns"
    if earlier := db.execute(
        f"{query} WHERE target = :target AND console = :machine", run
    ).fetchone():
        if terms.if_left_dead and not earlier[0]:
            db.execute("UPDATE cooldowns SET announced = TRUE WHERE console = :machine", run)
            (bug,) = db.execute("SELECT bug FROM outbox WHERE id = :id", run).fetchone()
            for alert in terms.if_left_dead:
                outbox.add(db, alert, bug, now)
        return f"it ran for this machine less than {terms.cooldown_s:g} s before"
    db.execute(
        "INSERT INTO cooldowns VALUES (:target, :machine, :id, :now, :dead_boot, FALSE)", run
    )
    db.execute("UPDATE outbox SET started = TRUE, expires_at = :expires_at WHERE id = :id", run)
    return None
