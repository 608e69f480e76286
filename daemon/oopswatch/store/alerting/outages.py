"""The sources that were announced as down, so that a restart does not announce them again."""

from collections.abc import Callable, Iterable, Mapping
from sqlite3 import Connection
from typing import Any

from oopswatch.store.alerting import outbox
from oopswatch.store.db.codec import pack, unpack

Record = Mapping[str, Any]
"""The `source` field of an outage's alerts."""

AlertsFor = Callable[[Record], Iterable[outbox.Alert]]


def announced(db: Connection) -> dict[str, float]:
    """The address of each, and when its outage was last sent."""
    return dict(db.execute("SELECT source, sent_at FROM outages"))


def announce(
    db: Connection, records: Mapping[str, Record], alerts_for: AlertsFor, now: float
) -> None:
    """Queue the alerts of these outages, which are given by their source's address."""
    for source, record in records.items():
        db.execute("INSERT OR REPLACE INTO outages VALUES (?, ?, ?)", (source, pack(record), now))
        for alert in alerts_for(record):
            outbox.add(db, alert, None, now)


def repeat(db: Connection, sent_by: float, alerts_for: AlertsFor, now: float) -> None:
    """Queue alerts for the outages that were last sent by this time, or in the future."""
    query = "UPDATE outages SET sent_at = ?1 WHERE sent_at <= ?2 OR sent_at > ?1 RETURNING record"
    _queue(db, db.execute(query, (now, sent_by)).fetchall(), alerts_for, now)


def end(db: Connection, sources: Iterable[str], alerts_for: AlertsFor, now: float) -> None:
    """Queue the alerts that end these sources' outages. Each can then be announced again."""
    for source in sources:
        query = "DELETE FROM outages WHERE source = ? RETURNING record"
        _queue(db, db.execute(query, (source,)).fetchall(), alerts_for, now)


def ended_digests(db: Connection, target: str) -> list[str]:
    """The ids of the target's delivered digests whose outages have all ended.

    A digest is left out once a `source.up` has been queued with its id for the source's name.
    """
    rows = db.execute(
        """
        WITH alerts AS NOT MATERIALIZED (
            SELECT seq, event, console, digest FROM outbox INDEXED BY outbox_by_source
            WHERE event IN ('source.down', 'source.up') AND target = ?)
        SELECT digest FROM alerts AS down
        WHERE event = 'source.down' AND digest IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM alerts WHERE console = down.digest)
            AND (SELECT state FROM outbox WHERE id = down.digest) = 'delivered'
        GROUP BY digest
        HAVING min(EXISTS (
            SELECT 1 FROM alerts
            WHERE console = down.console AND event = 'source.up' AND seq > down.seq))
        """,
        (target,),
    )
    return [digest for (digest,) in rows]


def _queue(db: Connection, rows: Iterable[Any], alerts_for: AlertsFor, now: float) -> None:
    for (record,) in rows:
        for alert in alerts_for(unpack(record)) if record else ():  # Schema 5 kept no record.
            outbox.add(db, alert, None, now)
