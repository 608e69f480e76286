"""The table of variants: grouping's index in SQLite, and what is written to it."""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from sqlite3 import Connection, Row

from oopswatch.grouping import Build, Signature, Variant, distinctions
from oopswatch.kernel import Crash, Suspect, name_of
from oopswatch.store.db.codec import from_json, storable, to_json
from oopswatch.store.recording.counters import digest_of

MAX_KEYS = 64
"""Per bug. Real ones have a handful, and further symptoms still join it through their alias."""

MAX_FUNCTIONS = 2000
"""Per variant, for searching. A fuzzer reaches one bug by many paths, but they share most."""

UNSIGNED = "signature = NULL, stack = NULL, function = NULL, caller = NULL, place = NULL"
"""SQL that takes a variant's signature."""

_SELECT = "SELECT seq, bug, title, signature FROM variants"


class StoredIndex:
    """grouping's `Index`. A variant with no signature stands for its bare title."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def with_keys(self, keys: Sequence[str]) -> list[Variant]:
        """Those that answer to any of the keys, the oldest first."""
        listed = "SELECT variant FROM json_each(?) CROSS JOIN bug_keys ON bug_keys.key = value"
        return self._where(f"seq IN ({listed}) ORDER BY seq", json.dumps(list(map(storable, keys))))

    def with_function(self, name: str, limit: int) -> list[Variant]:
        """Some whose stack has the function first or second."""
        return self._where("function = ? OR caller = ? LIMIT ?", *[storable(name)] * 2, limit)

    def with_prefix(self, start: str, limit: int) -> list[Variant]:
        """Some whose blamed function starts so."""
        start = storable(start)
        return self._where("function BETWEEN ? AND ? LIMIT ?", start, f"{start}~", limit)

    def with_source_line(self, source_line: str, limit: int) -> list[Variant]:
        """Some whose header names the line."""
        return self._where("place = ? LIMIT ?", storable(source_line), limit)

    def has_crashed_on(self, variant: int, build: Build) -> bool:
        """Whether a variant has had a crash on the build."""
        query = """
            SELECT 1 FROM variant_counts CROSS JOIN environments ON seq = environment
            WHERE variant = :variant AND (kernel, build) = (:release, :number)
                AND ('' IN (banner, :banner) OR banner = :banner)
        """
        values = {"release": storable(build.release), "number": storable(build.number)}
        values |= {"banner": digest_of(build.banner), "variant": str(variant)}
        return bool(build.release and self._db.execute(query, values).fetchone())

    def _where(self, condition: str, *values: object) -> list[Variant]:
        return list(map(_variant, self._db.execute(f"{_SELECT} WHERE {condition}", values)))


def create(db: Connection, bug: int, crash: Crash, like: int | None = None) -> int:
    """A new variant with the crash's title, and no keys. It has the home of the variant `like`.

    If that one answers to the title too, they are the same crashes as two parsers title them.
    """
    row = db.execute(
        """
        INSERT INTO variants (bug, title, kind, severity, home, predecessor)
        VALUES (:bug, :title, :kind, :severity,
            coalesce((SELECT home FROM variants WHERE seq = :like), :bug),
            (SELECT coalesce(predecessor, seq) FROM bug_keys JOIN variants ON seq = variant
                WHERE key = :title AND seq = :like))
        RETURNING seq
        """,
        {"bug": bug, "like": like, "title": storable(crash.title)}
        | {"kind": crash.kind, "severity": crash.severity},
    ).fetchone()
    return int(row["seq"])


def sign(db: Connection, variant: int, signature: Signature) -> None:
    """Give a variant a signature, so that later crashes with its keys and cause join it."""
    stack = list(map(storable, signature.stack))
    top = (*stack, None)[:2] if signature.is_reference else (None, None)
    place = signature.source_line if signature.is_reference else None
    db.execute(
        "UPDATE variants SET signature = ?, stack = ?, function = ?, caller = ?, place = ?"
        " WHERE seq = ?",
        (to_json(signature), "\n".join(stack) or None, *top, place and storable(place), variant),
    )
    add_keys(db, variant, signature.keys)


def forget(db: Connection, bug: int, variant: int) -> None:
    """Take a variant's signature and keys, so that no crash joins it."""
    db.execute("DELETE FROM bug_keys WHERE bug = ? AND variant = ?", (bug, variant))
    db.execute(f"UPDATE variants SET {UNSIGNED} WHERE seq = ?", (variant,))


def add_keys(db: Connection, variant: int, keys: Iterable[str]) -> None:
    """Make a variant answer to these keys, as far as its bug has room."""
    query = """
        INSERT OR IGNORE INTO bug_keys (key, variant, bug)
        SELECT :key, seq, bug FROM variants WHERE seq = :variant AND :limit > (
            SELECT count(DISTINCT key) FROM bug_keys WHERE bug = variants.bug AND key != :key)
    """
    values = {"variant": variant, "limit": MAX_KEYS}
    db.executemany(query, (values | {"key": storable(key)} for key in keys))


def functions_of(crash: Crash) -> set[str]:
    """Those that a search should find a crash by: the reliable ones in all its stacks."""
    frames = (*crash.frames, *(frame for trace in crash.traces for frame in trace.frames))
    names = {frame.function for frame in frames if frame.reliable}
    return {*names, *map(name_of, names)}


def add_functions(db: Connection, variant: int, functions: set[str]) -> None:
    """Let a search find a variant by these functions too."""
    (text,) = db.execute("SELECT frames FROM variants WHERE seq = ?", (variant,)).fetchone()
    known = text.split("\n")
    if (new := functions.difference(known)) and len(known) < MAX_FUNCTIONS:
        text = "\n".join(dict.fromkeys(filter(None, [*known, *map(storable, sorted(new))])))
        db.execute("UPDATE variants SET frames = ? WHERE seq = ?", (text, variant))


def describe(db: Connection, bug: int, crash: Crash) -> None:
    """Give a bug the title, kind and source location of one of its crashes."""
    (was,) = db.execute("SELECT title FROM bugs WHERE seq = ?", (bug,)).fetchone()
    query = "UPDATE bugs SET title = ?, kind = ?, hardware_fault = ? WHERE seq = ?"
    db.execute(query, (storable(crash.title), crash.kind, crash.hardware_fault, bug))
    locate(db, bug, crash)
    tell_apart(db, [bug], was)


def locate(db: Connection, bug: int, crash: Crash) -> None:
    """Give a bug the source location and the first suspect of one of its crashes."""
    first = crash.suspects[0] if crash.suspects else Suspect(None)
    name = (first.function or first.module) if crash.headline != crash.title else None
    texts = (crash.file, crash.subsystem, name, first.file, first.subsystem)
    db.execute(
        "UPDATE bugs SET (file, subsystem, suspect, suspect_file, suspect_subsystem)"
        " = (?, ?, ?, ?, ?) WHERE seq = ?",
        (*(text and storable(text) for text in texts), bug),
    )


def tell_apart(db: Connection, changed: Iterable[int], *old_titles: str) -> None:
    """Work out again what tells these bugs, and the others with their titles, from each other."""
    values = {"changed": json.dumps(list(changed))}
    is_changed = "bugs.seq IN (SELECT value FROM json_each(:changed))"
    query = f"UPDATE bugs SET distinction = NULL WHERE {is_changed} RETURNING title"
    for title in {*old_titles, *(title for (title,) in db.execute(query, values).fetchall())}:
        rows = db.execute(
            f"""
            SELECT min(variants.seq) AS seq, bug, bugs.title, signature
            FROM bugs JOIN variants ON home = bugs.seq AND bug = bugs.seq
            WHERE bugs.title = :title AND state != 'deleted' AND (count OR {is_changed})
                AND signature IS NOT NULL
            GROUP BY bug
            """,
            values | {"title": title},
        )
        namesakes = list(map(_variant, rows))
        told = distinctions([each.signature for each in namesakes])
        for each, words in zip(namesakes, told, strict=True):
            query = "UPDATE bugs SET distinction = ? WHERE seq = ?"
            db.execute(query, (words and storable(words), each.bug))


def _variant(row: Row) -> Variant:
    seq, bug, title, signature = row
    return Variant(seq, bug, _decode(signature) if signature else Signature.of_title(title))


@lru_cache(maxsize=1024)
def _decode(signature: bytes) -> Signature:
    return from_json(signature, Signature)
