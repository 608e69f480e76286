"""The sources that were announced as down, so that a restart does not announce them again."""

import json
from collections.abc import Iterable, Mapping
from sqlite3 import Connection
from typing import Any, NamedTuple

from oopswatch.store.alerting import outbox
from oopswatch.store.transactions import reads, writes

Record = Mapping[str, Any]
"""The `source` field of an outage's alerts."""


class Announced(NamedTuple):
    """An outage that targets were told of."""

    record: Record
    sent_at: float


@reads
def announced(db: Connection) -> dict[str, Announced]:
    """Each, by its source's address."""
    rows = db.execute("SELECT source, record, sent_at FROM outages")
    return {source: Announced(json.loads(record), at) for source, record, at in rows}


@writes
def update(
    db: Connection,
    down: Mapping[str, Record],
    up: Iterable[str],
    alerts: Iterable[outbox.Alert],
    now: float,
) -> None:
    """Queue the alerts that tell of these sources. One that is up can be announced again."""
    rows = [(source, json.dumps(record), now) for source, record in down.items()]
    db.executemany("INSERT OR REPLACE INTO outages VALUES (?, ?, ?)", rows)
    db.executemany("DELETE FROM outages WHERE source = ?", [(source,) for source in up])
    for alert in alerts:
        outbox.add(db, alert, None, now)


@reads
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
