"""Which bug a crash belongs to, and what it teaches that bug."""

import json
import secrets
from dataclasses import replace
from sqlite3 import Connection

from oopswatch.kernel import SEVERITIES, Crash
from oopswatch.store.db.codec import storable
from oopswatch.store.ingest import similarity
from oopswatch.store.parser_version import parser_id
from oopswatch.store.queries import bugs
from oopswatch.store.records import Bug, is_sound

MAX_KEYS = 64
"""Per bug. Real ones have a handful, and further symptoms still join it through their alias."""

MAX_BUGS = 100_000
"""That are not resolved. No kernel has so many: only made-up titles get here."""

_OVERFLOW = "too many bugs: "
_BUG_ID_BYTES = 5  # Short enough to type. A collision is only drawn again.


def find(db: Connection, crash: Crash) -> int | None:
    """The bug with the crash's title, else the oldest that shares an alias, else one it fits.

    Past MAX_BUGS, all the unknown crashes of one kind share a bug.
    """
    found = _by_name(db, crash)
    if not found and not is_sound(crash):
        found = similarity.only_fit(db, crash)
    return _by_name(db, _as_overflow(crash)) if not found and is_full(db) else found


def is_full(db: Connection) -> bool:
    """Whether there is no room for another bug."""
    query = "SELECT max(seq) - (SELECT count(*) FROM bugs WHERE state = 'resolved') FROM bugs"
    return (db.execute(query).fetchone()[0] or 0) >= MAX_BUGS


def is_overflow(bug: Bug) -> bool:
    """Whether a bug stands for the crashes that found no room."""
    return bug.title.startswith(_OVERFLOW)


def start(db: Connection, crash: Crash, time: float) -> int:
    """A bug named after this crash, with nothing counted yet."""
    crash = _as_overflow(crash) if is_full(db) else crash
    bug_id = secrets.token_hex(_BUG_ID_BYTES)
    while db.execute("SELECT 1 FROM bugs WHERE id = ?", (bug_id,)).fetchone():
        bug_id = secrets.token_hex(_BUG_ID_BYTES)
    title = storable(crash.title)
    seq: int = db.execute(
        "INSERT INTO bugs (id, title, kind, severity, started_by, first_seen, last_seen, titled_by)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING seq",
        (bug_id, title, crash.kind, crash.severity, crash.id, time, time, parser_id()),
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
    similarity.forget(db, seq)


def learn(db: Connection, seq: int, bug: Bug, crash: Crash) -> None:
    """Give a bug the keys and the severity of a crash that joins it."""
    if not shares_a_key(bug, crash):
        return  # It only fits, and is too damaged to teach anything.
    if SEVERITIES.index(crash.severity) > SEVERITIES.index(bug.severity):
        db.execute("UPDATE bugs SET severity = ? WHERE seq = ?", (crash.severity, seq))
    # A doubtful key would draw other bugs' crashes to this one, and they would go untold.
    if is_sound(crash):
        unknown = [key for key in _keys(crash) if key not in bug.keys]
        _add_keys(db, seq, unknown[: max(MAX_KEYS - len(bug.keys), 0)])
        similarity.remember(db, seq, crash)


def adopt(db: Connection, seq: int, crash: Crash) -> None:
    """Make a bug answer to what a new release calls one of its crashes."""
    query = "INSERT OR IGNORE INTO bug_keys (key, bug) VALUES (?, ?)"
    db.execute(query, (storable(crash.title), seq))
    learn(db, seq, bugs.load(db, seq), crash)


def retitle(db: Connection, seq: int, crash: Crash) -> None:
    """Name a bug after a crash that it has adopted, unless another bug has that title."""
    db.execute(
        "UPDATE bugs SET title = :title, kind = :kind"
        " WHERE seq = :seq AND NOT EXISTS (SELECT 1 FROM bugs WHERE title = :title)",
        {"title": storable(crash.title), "kind": crash.kind, "seq": seq},
    )


def shares_a_key(bug: Bug, crash: Crash) -> bool:
    """Whether a crash belongs to a bug by name, and not by likeness alone."""
    return not set(bug.keys).isdisjoint(_keys(crash))


def _as_overflow(crash: Crash) -> Crash:
    # With no id, it is never renamed after a revision of the crash that started it.
    title = f"{_OVERFLOW}further {crash.kind} crashes"
    return replace(crash, id="", title=title, keys=(), function=None)


def _by_name(db: Connection, crash: Crash) -> int | None:
    found: int | None = db.execute(
        """
        SELECT coalesce(
            (SELECT min(seq) FROM bugs WHERE title = :title),
            (SELECT min(bug) FROM bug_keys WHERE key = :title),
            (SELECT min(bug) FROM bug_keys WHERE key IN (SELECT value FROM json_each(:keys))))
        """,
        {"title": storable(crash.title), "keys": json.dumps(_keys(crash))},
    ).fetchone()[0]
    return found


def _name_after(db: Connection, seq: int, crash: Crash) -> None:
    _add_keys(db, seq, _keys(crash)[:MAX_KEYS])
    if is_sound(crash):
        similarity.remember(db, seq, crash)


def _keys(crash: Crash) -> list[str]:
    return list(dict.fromkeys(map(storable, (crash.title, *crash.keys))))


def _add_keys(db: Connection, seq: int, keys: list[str]) -> None:
    db.executemany("INSERT INTO bug_keys (key, bug) VALUES (?, ?)", ((key, seq) for key in keys))
