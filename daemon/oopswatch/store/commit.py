"""The one transaction that stores what was read: from a console, an edge or an old log."""

from collections.abc import Iterable, Iterator
from sqlite3 import Connection

from oopswatch.store import cursors
from oopswatch.store.alerting.history import History
from oopswatch.store.db.codec import storable
from oopswatch.store.recording import crashes, rekeying
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.records import Batch, CommitResult


def commit(
    db: Connection, batches: Iterable[Batch], now: float, parser: ParserSetup
) -> list[CommitResult]:
    """Store batches with no alert, as an import does. Their bugs then count as known."""
    results = []
    for result in store_each(db, batches, now, parser):
        if result.changed:
            History(db, result, now).extend()
        results.append(result)
    return results


def store_each(
    db: Connection, batches: Iterable[Batch], now: float, parser: ParserSetup
) -> Iterator[CommitResult]:
    """Store each batch's events and cursor. Yields after each crash, for its alerts."""
    for batch in batches:
        batch = batch._replace(stream=storable(batch.stream))
        if batch.cursor:
            cursors.save(db, batch.stream, batch.cursor, now)
        for crash in batch.events:
            result = crashes.record(db, crash, batch, now)
            if result.before is None:
                rekeying.mark_current(db, result.bug.id, parser)
            yield result
