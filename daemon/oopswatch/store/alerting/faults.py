"""The end of machine faults. Their beginning is found as a crash is stored, in `announcements`."""

import json
from collections.abc import Iterable, Sequence
from sqlite3 import Connection

from oopswatch.store.alerting import outbox
from oopswatch.store.transactions import reads, writes


@reads
def quiet_machines(db: Connection, stored_before: float) -> dict[tuple[str, str], dict[str, str]]:
    """By target and machine, the labels of each machine whose known faults have all stopped."""
    rows = db.execute(
        """
        SELECT target, machine, labels FROM faults AS old WHERE stored_at < ?1 AND NOT EXISTS (
            SELECT 1 FROM faults
            WHERE (target, machine) = (old.target, old.machine) AND stored_at >= ?1)
        LIMIT 500
        """,
        (stored_before,),
    )
    return {(target, machine): json.loads(labels) for target, machine, labels in rows}


@writes
def end(
    db: Connection,
    machines: Iterable[tuple[str, str]],
    alerts: Sequence[outbox.Alert],
    stored_before: float,
    now: float,
) -> None:
    """Forget these quiet machines' faults, and queue the alerts of those that are still quiet."""
    query = "DELETE FROM faults WHERE target = ? AND machine = ? AND stored_at < ?"
    db.executemany(query, [(*each, stored_before) for each in machines])
    for alert in alerts:
        query = "SELECT 1 FROM faults WHERE target = ? AND machine = ?"
        if not db.execute(query, (alert.target, alert.console)).fetchone():
            outbox.add(db, alert, None, now)
