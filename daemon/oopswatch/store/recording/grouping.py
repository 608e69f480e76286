"""Which bug a crash belongs to, and the keys that it gives that bug."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import replace
from sqlite3 import Connection, Row
from typing import NamedTuple

from oopswatch.kernel import SEVERITIES, Crash
from oopswatch.store.db.codec import storable
from oopswatch.store.queries import bugs
from oopswatch.store.recording import similarity
from oopswatch.store.records import Bug, is_sound

MAX_KEYS = 64
"""Per bug. Real ones have a handful, and further symptoms still join it through their alias."""

MAX_VARIANTS = 256
"""Per bug. Only damaged reports bring so many titles; further ones count under the first."""

MAX_BUGS = 100_000
"""That are not resolved. No kernel has so many: only made-up titles get here."""

_OVERFLOW = "too many bugs: "
_BUG_ID_BYTES = 5  # Short enough to type. A collision is only drawn again.


class Joined(NamedTuple):
    """The rows that a crash is counted under."""

    bug: int
    variant: int
    before: Bug | None
    """The bug as it was; None if the crash has started it."""
    is_unchanged: bool = False
    """True if `before` is still up to date."""


def find(db: Connection, crash: Crash) -> int | None:
    """The bug with the crash's title, else the oldest that shares an alias, else one it resembles.

    Past MAX_BUGS, all the unknown crashes of one kind share a bug.
    """
    found = _by_title(db, crash) or _by_alias(db, crash) or similarity.find(db, crash)
    return _by_title(db, _as_overflow(crash)) if not found and is_full(db) else found


def join(db: Connection, bug: int | None, crash: Crash, variant: int | None = None) -> Joined:
    """Add a crash's title and keys to `bug`, or start a bug with them. Nothing is counted yet."""
    if bug is None:
        crash = _as_overflow(crash) if is_full(db) else crash
        bug = create(db, crash.title, crash.id or "")
        return Joined(bug, _name_after(db, bug, crash), None)
    before, writes = bugs.load(db, bug), db.total_changes
    variant = variant or _variant(db, bug, crash)
    _learn(db, bug, variant, before, crash)
    return Joined(bug, variant, before, is_unchanged=db.total_changes == writes)


def rejoin(db: Connection, known: Row, crash: Crash) -> Joined:
    """`join` for a revised crash: late lines can change its title, and so where it belongs."""
    bug = known["bug"]
    is_retitled = storable(crash.title) != known["title"]
    before = bugs.load(db, bug)
    if not _is_only_crash(db, bug, crash):
        if not is_retitled and shares_a_key(before, crash):
            return join(db, bug, crash, known["variant"])
        return join(db, find(db, crash), crash)
    _forget_aliases(db, bug)
    found = find(db, crash) if is_retitled else bug
    if found not in (None, bug):
        return join(db, found, crash)
    # The bug was announced already, and a new one would be announced again.
    db.execute("DELETE FROM bug_keys WHERE bug = ?", (bug,))
    return Joined(bug, _name_after(db, bug, crash), before)


def create(db: Connection, title: str, started_by: str = "", merged_into: int | None = None) -> int:
    """The row of a new bug, with no keys or counts. `started_by` is the id of its first crash."""
    while True:
        row = db.execute(
            "INSERT INTO bugs (id, title, kind, severity, started_by, first_seen, last_seen,"
            " merged_into) VALUES (?, ?, '', '', ?, 0, 0, ?) ON CONFLICT DO NOTHING RETURNING seq",
            (secrets.token_hex(_BUG_ID_BYTES), storable(title), started_by, merged_into),
        ).fetchone()
        if row:
            return int(row["seq"])


def create_variant(db: Connection, bug: int, crash: Crash) -> int:
    """The row of a new variant with the crash's title."""
    row = db.execute(
        "INSERT INTO variants (bug, home, title, kind, severity, frames) VALUES (?, ?, ?, ?, ?, ?)"
        " RETURNING seq",
        (bug, bug, storable(crash.title), crash.kind, crash.severity, similarity.frames_of(crash)),
    ).fetchone()
    return int(row["seq"])


def adopt(db: Connection, bug: int, variant: int, crash: Crash) -> None:
    """Make a bug answer to a crash's title, and remember that crash's stack afresh."""
    add_keys(db, bug, variant, [storable(crash.title)])
    if is_sound(crash):
        db.execute("UPDATE variants SET stack = NULL WHERE seq = ?", (variant,))
    _learn(db, bug, variant, bugs.load(db, bug), crash)


def describe(db: Connection, bug: int, crash: Crash) -> None:
    """Give a bug the title, kind and source location of one of its crashes."""
    db.execute(
        "UPDATE bugs SET title = ?, kind = ?, file = ?, subsystem = ?, hardware_fault = ?"
        " WHERE seq = ?",
        (storable(crash.title), crash.kind, *_location(crash), crash.hardware_fault, bug),
    )


def add_keys(db: Connection, bug: int, variant: int, keys: Iterable[str]) -> None:
    """Make later crashes with any of these keys join the bug."""
    query = "INSERT OR IGNORE INTO bug_keys (key, variant, bug) VALUES (?, ?, ?)"
    db.executemany(query, ((key, variant, bug) for key in keys))


def shares_a_key(bug: Bug, crash: Crash) -> bool:
    """Whether a crash belongs to a bug by name, and not by resemblance alone."""
    return not set(bug.keys).isdisjoint(_keys(crash))


def is_full(db: Connection) -> bool:
    """Whether there is no room for another bug."""
    query = """
        SELECT max(seq) - (
            SELECT count(*) FROM bugs WHERE state != 'open' OR merged_into IS NOT NULL)
        FROM bugs
    """
    return (db.execute(query).fetchone()[0] or 0) >= MAX_BUGS


def is_overflow(bug: Bug) -> bool:
    """Whether a bug stands for the crashes that found no room."""
    return bug.keys[0].startswith(_OVERFLOW)


def _as_overflow(crash: Crash) -> Crash:
    # With no id, it is never renamed after a revision of the crash that started it.
    title = f"{_OVERFLOW}further {crash.kind} crashes"
    return replace(crash, id="", title=title, keys=(), function=None, file=None, subsystem=None)


def _by_title(db: Connection, crash: Crash) -> int | None:
    """Several bugs have one title if a person split them. The stack then decides."""
    rows = db.execute(
        """
        SELECT bug_keys.bug, stack, key IN (variants.title, bugs.title) AS is_title
        FROM bug_keys JOIN variants ON variants.seq = variant JOIN bugs ON bugs.seq = bug_keys.bug
        WHERE key = ? ORDER BY bug_keys.bug
        """,
        (storable(crash.title),),
    ).fetchall()
    if len(rows) > 1:
        stack = similarity.stack_of(crash)
        rows.sort(key=lambda row: (-row["is_title"], -similarity.score(stack, row["stack"])))
    return rows[0]["bug"] if rows else None


def _by_alias(db: Connection, crash: Crash) -> int | None:
    query = "SELECT min(bug) FROM bug_keys WHERE key IN (SELECT value FROM json_each(?))"
    bug: int | None = db.execute(query, (json.dumps(_keys(crash)),)).fetchone()[0]
    return bug


def _variant(db: Connection, bug: int, crash: Crash) -> int:
    title = storable(crash.title)
    query = "SELECT seq FROM variants WHERE bug = ? AND title = ?"
    if row := db.execute(query, (bug, title)).fetchone():
        return int(row["seq"])
    query = "SELECT min(seq), count(*) FROM variants WHERE bug = ?"
    first, variants = db.execute(query, (bug,)).fetchone()
    if variants >= MAX_VARIANTS:
        return int(first)
    variant = create_variant(db, bug, crash)
    values = {"variant": variant, "bug": bug, "title": title}
    db.execute(
        """
        UPDATE variants SET predecessor = old.first, home = old.home FROM (
            SELECT coalesce(predecessor, seq) AS first, home
            FROM bug_keys JOIN variants ON seq = variant
            WHERE bug_keys.bug = :bug AND key = :title) AS old
        WHERE seq = :variant
        """,
        values,
    )
    query = "UPDATE OR REPLACE bug_keys SET variant = :variant WHERE bug = :bug AND key = :title"
    db.execute(query, values)
    return variant


def _learn(db: Connection, seq: int, variant: int, bug: Bug, crash: Crash) -> None:
    """Give a bug the severity, keys and stack of a crash that joins it."""
    if not shares_a_key(bug, crash):
        return  # It only resembles the bug, and is too damaged to add anything.
    if SEVERITIES.index(crash.severity) > SEVERITIES.index(bug.severity):
        for table, row in (("bugs", seq), ("variants", variant)):
            db.execute(f"UPDATE {table} SET severity = ? WHERE seq = ?", (crash.severity, row))
    # A doubtful key would draw other bugs' crashes to this one, and nobody would hear of them.
    if not is_sound(crash):
        return
    unknown = [key for key in _keys(crash) if key not in bug.keys]
    add_keys(db, seq, variant, unknown[: max(MAX_KEYS - len(bug.keys), 0)])
    similarity.remember(db, variant, crash)
    if crash.file and not bug.file:
        query = "UPDATE bugs SET file = ?, subsystem = ? WHERE seq = ?"
        db.execute(query, (*_location(crash), seq))


def _name_after(db: Connection, bug: int, crash: Crash) -> int:
    """Make a bug with no keys what this crash alone makes it. Returns the crash's variant."""
    describe(db, bug, crash)
    variant = _variant(db, bug, crash)
    db.execute("UPDATE bugs SET severity = ? WHERE seq = ?", (crash.severity, bug))
    db.execute(
        "UPDATE variants SET severity = ?, frames = ? WHERE seq = ?",
        (crash.severity, similarity.frames_of(crash), variant),
    )
    add_keys(db, bug, variant, _keys(crash)[:MAX_KEYS])
    if is_sound(crash):
        similarity.remember(db, variant, crash)
    return variant


def _is_only_crash(db: Connection, bug: int, crash: Crash) -> bool:
    query = "SELECT 1 FROM bugs WHERE seq = ? AND started_by = ? AND count = 1"
    return db.execute(query, (bug, crash.id)).fetchone() is not None


def _forget_aliases(db: Connection, bug: int) -> None:
    """Leave a bug only its title, because the crash that brought the rest was revised."""
    db.execute(
        "DELETE FROM bug_keys WHERE bug = ? AND key != (SELECT title FROM bugs WHERE seq = bug)",
        (bug,),
    )
    db.execute("UPDATE variants SET stack = NULL WHERE bug = ?", (bug,))


def _keys(crash: Crash) -> list[str]:
    return list(dict.fromkeys(map(storable, (crash.title, *crash.keys))))


def _location(crash: Crash) -> tuple[str | None, str | None]:
    return crash.file and storable(crash.file), crash.subsystem and storable(crash.subsystem)
