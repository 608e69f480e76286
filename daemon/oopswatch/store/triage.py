"""What people decide about a bug. Each returns the bug as it is then; None if there is none."""

from collections.abc import Mapping
from sqlite3 import Connection

from oopswatch.store.db.codec import labels_to_text
from oopswatch.store.queries import bugs
from oopswatch.store.records import Bug

MAX_MUTE_S = 10 * 365 * 86_400
"""Any longer is as good as for good, and may not fit in a date."""


def mute(
    db: Connection,
    bug_id: str,
    now: float,
    *,
    for_s: float | None = None,
    labels: Mapping[str, str] | None = None,
) -> Bug | None:
    """Raise no alert for a bug: for a time or for good, on consoles with these labels or on all."""
    if (seq := bugs.seq_of(db, bug_id)) is None:
        return None
    until = None if for_s is None else now + min(for_s, MAX_MUTE_S)
    db.execute("DELETE FROM mutes WHERE bug = ? AND until <= ?", (seq, now))
    db.execute(
        "INSERT OR REPLACE INTO mutes (bug, labels, until) VALUES (?, ?, ?)",
        (seq, labels_to_text(labels or {}), until),
    )
    return bugs.load(db, seq)


def unmute(db: Connection, bug_id: str) -> Bug | None:
    """Lift all of a bug's mutes."""
    return _change(db, bug_id, "DELETE FROM mutes WHERE bug = :bug")


def resolve(db: Connection, bug_id: str) -> Bug | None:
    """Call a bug fixed. It stays quiet on the builds it was seen on, and is news on any other."""
    return _change(
        db,
        bug_id,
        "UPDATE bugs SET state = 'resolved' WHERE seq = :bug",
        "INSERT OR IGNORE INTO unfixed_builds"
        " SELECT bug, kernel, build FROM bug_kernels WHERE bug = :bug",
        "DELETE FROM mutes WHERE bug = :bug AND labels = '{}'",  # It would hide the bug's return.
        "DELETE FROM told WHERE bug = :bug",
        "DELETE FROM reminders WHERE bug = :bug",
    )


def reopen(db: Connection, bug_id: str) -> Bug | None:
    """Undo `resolve`."""
    return _change(
        db,
        bug_id,
        "UPDATE bugs SET state = 'open' WHERE seq = :bug",
        "DELETE FROM unfixed_builds WHERE bug = :bug",
    )


def _change(db: Connection, bug_id: str, *statements: str) -> Bug | None:
    if (seq := bugs.seq_of(db, bug_id)) is None:
        return None
    for statement in statements:
        db.execute(statement, {"bug": seq})
    return bugs.load(db, seq)
