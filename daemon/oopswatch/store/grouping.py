"""Which bug a crash belongs to, and what it teaches that bug."""

import json
import secrets
from sqlite3 import Connection

from oopswatch.kernel import SEVERITIES, Crash
from oopswatch.store import likeness
from oopswatch.store.codec import storable
from oopswatch.store.records import Bug, is_sound

MAX_KEYS = 64
"""Per bug. Real ones have a handful, and further symptoms still join it through their alias."""

_BUG_ID_BYTES = 5  # Short enough to type. A collision is only drawn again.


def find(db: Connection, crash: Crash) -> int | None:
    """The bug with the crash's title, else the oldest that shares an alias, else one it fits."""
    found: int | None = db.execute(
        """
        SELECT coalesce(
            (SELECT min(seq) FROM bugs WHERE title = :title),
            (SELECT min(bug) FROM bug_keys WHERE key = :title),
            (SELECT min(bug) FROM bug_keys WHERE key IN (SELECT value FROM json_each(:keys))))
        """,
        {"title": storable(crash.title), "keys": json.dumps(_keys(crash))},
    ).fetchone()[0]
    return found if found or is_sound(crash) else likeness.only_fit(db, crash)


def start(db: Connection, crash: Crash, time: float) -> int:
    """A bug named after this crash, with nothing counted yet."""
    bug_id = secrets.token_hex(_BUG_ID_BYTES)
    while db.execute("SELECT 1 FROM bugs WHERE id = ?", (bug_id,)).fetchone():
        bug_id = secrets.token_hex(_BUG_ID_BYTES)
    seq: int = db.execute(
        "INSERT INTO bugs (id, title, kind, severity, started_by, first_seen, last_seen)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING seq",
        (bug_id, storable(crash.title), crash.kind, crash.severity, crash.id, time, time),
    ).fetchone()[0]
    _name_after(db, seq, crash)
    return seq


def rests_on(db: Connection, seq: int, crash: Crash) -> bool:
    """Whether this crash started the bug and is still all there is to it."""
    query = "SELECT 1 FROM bugs WHERE seq = ? AND started_by = ? AND count = 1"
    return db.execute(query, (seq, crash.id)).fetchone() is not None


def rename(db: Connection, seq: int, crash: Crash) -> None:
    """Make a bug what it would have been, had this revision of its only crash come first."""
    db.execute(
        "UPDATE bugs SET title = ?, kind = ?, severity = ? WHERE seq = ?",
        (storable(crash.title), crash.kind, crash.severity, seq),
    )
    db.execute("DELETE FROM bug_keys WHERE bug = ?", (seq,))
    _name_after(db, seq, crash)


def disown_aliases(db: Connection, seq: int) -> None:
    """Leave a bug only its title, because the crash that brought its other keys was revised."""
    db.execute(
        "DELETE FROM bug_keys WHERE bug = ? AND key != (SELECT title FROM bugs WHERE seq = bug)",
        (seq,),
    )
    likeness.forget(db, seq)


def learn(db: Connection, seq: int, bug: Bug, crash: Crash) -> None:
    """Give a bug the keys and the severity of a crash that joins it."""
    if not shares_a_key(bug, crash):
        return  # It only fits, and is too damaged to teach anything.
    if SEVERITIES.index(crash.severity) > SEVERITIES.index(bug.severity):
        db.execute("UPDATE bugs SET severity = ? WHERE seq = ?", (crash.severity, seq))
    # A doubtful key would draw other bugs' crashes to this one, and they would go untold.
    if is_sound(crash):
        unknown = [key for key in _keys(crash) if key not in bug.keys]
        _add_keys(db, seq, unknown[: MAX_KEYS - len(bug.keys)])
        likeness.remember(db, seq, crash)


def shares_a_key(bug: Bug, crash: Crash) -> bool:
    """Whether a crash belongs to a bug by name, and not by likeness alone."""
    return not set(bug.keys).isdisjoint(_keys(crash))


def _name_after(db: Connection, seq: int, crash: Crash) -> None:
    _add_keys(db, seq, _keys(crash)[:MAX_KEYS])
    if is_sound(crash):
        likeness.remember(db, seq, crash)


def _keys(crash: Crash) -> list[str]:
    return list(dict.fromkeys(map(storable, (crash.title, *crash.keys))))


def _add_keys(db: Connection, seq: int, keys: list[str]) -> None:
    db.executemany("INSERT INTO bug_keys (key, bug) VALUES (?, ?)", ((key, seq) for key in keys))
