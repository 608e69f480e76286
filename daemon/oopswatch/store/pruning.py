"""Finding and deleting the rows that retention no longer keeps.

Finding scans tables, so it is done by a reader. Deleting takes a batch of what was found, so that
the writer is never held for long.
"""

import json
from collections import Counter
from collections.abc import Sequence
from sqlite3 import Connection

from oopswatch.store.transactions import reads, writes

_NOT_FIRST_OR_LATEST = """
    crash != (SELECT crash FROM reports AS others WHERE others.bug = reports.bug
        ORDER BY time, crash LIMIT 1)
    AND crash != (SELECT crash FROM reports AS others WHERE others.bug = reports.bug
        ORDER BY time DESC, crash DESC LIMIT 1)
"""
_HAS_NO_REPORT = "NOT EXISTS (SELECT 1 FROM reports WHERE crash = crashes.seq)"
_DONE_ALERT = "state IN ('delivered', 'digested', 'skipped')"
_LISTED = "IN (SELECT value FROM json_each(?))"

KEPT_COPIES = 32
"""For each stream. A copy has no offset to compare with a cursor, but a cursor trails by less."""

_VACUUM_PAGES = 2048
_SPARE_PAGES = 4096
"""16 MB of free pages are left in the file: a crash loop would only take them again."""


@reads
def surplus_reports(db: Connection, stored_before: float, max_bytes: int) -> list[int]:
    """Reports that are too old or do not fit, but never a bug's first or latest.

    The latest under each of a bug's titles stays too: re-keying and splitting need it.

    Room is made at the cost of the bugs with the most reports, so that one crash loop does not
    push out the history of the others.
    """
    rows = db.execute(
        f"""
        SELECT crash, bug, stored_at, length(content) FROM reports
        WHERE {_NOT_FIRST_OR_LATEST} AND crash NOT IN (
            SELECT max(crash) FROM reports JOIN crashes ON seq = crash
            WHERE variant IN (SELECT variant FROM bug_keys)
                AND reports.bug IN (SELECT bug FROM variants GROUP BY bug HAVING count(*) > 1)
            GROUP BY variant)
        ORDER BY crash DESC
        """
    )
    surplus, ranked, newer = [], [], Counter[int]()
    for crash, bug, stored_at, size in rows:
        if stored_at < stored_before:
            surplus.append(crash)
        else:
            ranked.append((newer[bug], -crash, size))
            newer[bug] += 1
    room = max_bytes
    for _, negated_crash, size in sorted(ranked):
        room -= size
        if room < 0:
            surplus.append(-negated_crash)
    return sorted(surplus)


@writes
def delete_reports(db: Connection, crashes: Sequence[int]) -> int:
    """Returns how many were deleted. One may have become its bug's first or latest."""
    query = f"DELETE FROM reports WHERE crash {_LISTED} AND {_NOT_FIRST_OR_LATEST}"
    return db.execute(query, (json.dumps(crashes),)).rowcount


@reads
def surplus_crashes(db: Connection, keep: int) -> list[int]:
    """Crashes, beyond the latest `keep`, that have no report and will never be read again.

    A crash's row is what keeps it from being counted twice, so it stays until its stream's cursor
    has passed it. Each stream's last stays for good, to mark that cursor as one to keep.
    """
    rows = db.execute(
        f"""
        SELECT seq FROM crashes JOIN cursors USING (stream)
        WHERE seq <= (SELECT max(seq) FROM crashes) - :keep AND {_HAS_NO_REPORT}
            AND (crashes.generation, crashes.offset) < (cursors.generation, cursors.offset)
            AND seq NOT IN (SELECT max(seq) FROM crashes GROUP BY stream)
            AND seq NOT IN (
                SELECT crash FROM (
                    SELECT crash, row_number() OVER (PARTITION BY stream ORDER BY crash DESC) AS age
                    FROM crash_copies)
                WHERE age <= {KEPT_COPIES})
        ORDER BY seq
        """,
        {"keep": keep},
    )
    return [seq for (seq,) in rows]


@writes
def delete_crashes(db: Connection, crashes: Sequence[int]) -> int:
    """Returns how many were deleted. Another console may have given one a report since."""
    query = f"DELETE FROM crashes WHERE seq {_LISTED} AND {_HAS_NO_REPORT}"
    return db.execute(query, (json.dumps(crashes),)).rowcount


@reads
def surplus_alerts(db: Connection, attempted_before: float, keep: int) -> list[int]:
    """Alerts that were sent or skipped, and are too old or beyond their target's latest `keep`."""
    rows = db.execute(
        f"""
        SELECT seq FROM (
            SELECT seq, max(raised_at, attempted_at) AS done_at,
                row_number() OVER (PARTITION BY target ORDER BY seq DESC) AS age
            FROM outbox WHERE {_DONE_ALERT})
        WHERE done_at < ? OR age > ?
        """,
        (attempted_before, keep),
    )
    return [seq for (seq,) in rows]


@writes
def delete_alerts(db: Connection, alerts: Sequence[int]) -> int:
    """Returns how many were deleted."""
    query = f"DELETE FROM outbox WHERE seq {_LISTED} AND {_DONE_ALERT}"
    return db.execute(query, (json.dumps(alerts),)).rowcount


@reads
def idle_streams(db: Connection, saved_before: float) -> list[str]:
    """Streams whose cursor is old, and that never had a crash which could be counted again."""
    rows = db.execute(
        """
        SELECT stream FROM cursors WHERE saved_at < ?
            AND stream NOT IN (SELECT stream FROM crashes UNION SELECT stream FROM crash_copies)
        """,
        (saved_before,),
    )
    return [stream for (stream,) in rows]


@writes
def delete_cursor(db: Connection, stream: str, saved_before: float) -> int:
    """Returns 1, or 0 if the stream has been read meanwhile."""
    query = "DELETE FROM cursors WHERE stream = ? AND saved_at < ?"
    return db.execute(query, (stream, saved_before)).rowcount


@reads
def has_pages_to_free(db: Connection) -> bool:
    """Whether `free_pages` would make the file smaller."""
    free, can_shrink = db.execute(
        "SELECT * FROM pragma_freelist_count, pragma_auto_vacuum"
    ).fetchone()
    return bool(can_shrink and free > _SPARE_PAGES)


@writes
def free_pages(db: Connection) -> None:
    """Give some of the unused pages back to the file system."""
    for _ in range(_VACUUM_PAGES):  # sqlite3 steps a pragma that has no columns only once.
        db.execute("PRAGMA incremental_vacuum(1)").close()
