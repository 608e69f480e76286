"""Copying what can still be read of a damaged database into a new one."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection, Row

from oopswatch.grouping import Signature
from oopswatch.store.db.codec import from_json, unpack
from oopswatch.store.db.database import connect, inspect, transaction
from oopswatch.store.db.schema import migrate, migrations
from oopswatch.store.queries import reports

_DECODERS: dict[str, tuple[str, Callable[..., object]]] = {
    "outbox": ("content", partial(unpack, kind=dict)),
    "reports": ("content", partial(unpack, kind=reports.Content)),
    "variants": ("signature", partial(from_json, kind=Signature)),
}
"""Values that can span pages, in which SQLite sees no damage. By table: column, decoder."""

_UNREADABLE = (sqlite3.DatabaseError, UnicodeError)


def has_garbled_values(db: Connection) -> bool:
    """Whether any long value can no longer be decoded."""
    return not all(
        _is_readable(table, row)
        for table in _DECODERS
        for row in db.execute(f"SELECT * FROM {table}")
    )


def salvage(damaged: Path, draft: Path, uuid: str | None) -> list[str]:
    """Make `draft` a sound database with every readable row. Returns the tables that lost some.

    A running daemon gives its `uuid`, which is part of the ids of the crashes that it holds.
    """
    with closing(inspect(damaged)) as old:
        version = _schema_version(old)
        migrate(draft, up_to=version)
        with closing(connect(draft)) as new:
            new.execute("PRAGMA foreign_keys = OFF")
            with transaction(new):
                incomplete = _copy_tables(old, new)
                # Without its cursor a stream's offsets start again, and must not give old ids.
                if uuid or "cursors" in incomplete:
                    query = "UPDATE store SET uuid = coalesce(?, lower(hex(randomblob(16))))"
                    new.execute(query, (uuid,))
    migrate(draft)
    return incomplete


def _schema_version(old: Connection) -> int | None:
    with suppress(*_UNREADABLE):
        old.execute("PRAGMA writable_schema = ON")  # Else a file that was cut short is refused.
        version: int = old.execute("PRAGMA user_version").fetchone()[0]
        if 0 < version <= len(migrations()):
            return version
    return None


def _copy_tables(old: Connection, new: Connection) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    tables = [name for (name,) in new.execute(query)]
    # Children first, so that their triggers find no parent whose counts they would add to.
    incomplete = {table for table in reversed(tables) if not _copy(old, new, table)}
    while orphaned := {table for table in tables if _delete_orphans(new, table)}:
        incomplete |= orphaned
    new.execute("DELETE FROM store WHERE rowid < (SELECT max(rowid) FROM store)")  # The new one's.
    return sorted(incomplete)


def _copy(old: Connection, new: Connection, table: str) -> bool:
    """Returns whether every row could be read."""
    columns = [name for (name,) in new.execute("SELECT name FROM pragma_table_info(?)", (table,))]
    names = ", ".join(f'"{name}"' for name in columns)
    insert = f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})"
    is_whole = True
    for row in _rows(old, f"SELECT {names} FROM {table} NOT INDEXED", _sort_key(new, table)):
        if row and _is_readable(table, row):
            new.execute(insert, tuple(row))
        else:
            is_whole = False
    return is_whole


def _sort_key(db: Connection, table: str) -> list[str]:
    """The columns in whose order the table is stored."""
    (sql,) = db.execute("SELECT sql FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    query = "SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk"
    key = [f'"{name}"' for (name,) in db.execute(query, (table,))]
    return key if sql.endswith("WITHOUT ROWID") else ["rowid"]


def _rows(old: Connection, select: str, key: list[str]) -> Iterator[Row | None]:
    """A table's rows, read from both ends up to the damage, for which None is yielded."""
    for direction in ("ASC", "DESC"):
        try:
            yield from old.execute(f"{select} ORDER BY {f' {direction}, '.join(key)} {direction}")
        except _UNREADABLE:
            yield None
        else:
            return


def _is_readable(table: str, row: Row) -> bool:
    if table not in _DECODERS:
        return True
    column, decode = _DECODERS[table]
    try:
        if (value := dict(row).get(column)) is not None:  # An older schema may lack the column.
            decode(value)
    except (sqlite3.DatabaseError, ValueError, TypeError):
        return False
    return True


def _delete_orphans(db: Connection, table: str) -> int:
    references = db.execute(
        'SELECT "from", "table", coalesce("to", \'rowid\') FROM pragma_foreign_key_list(?)',
        (table,),
    ).fetchall()
    return sum(
        db.execute(
            f"DELETE FROM {table} WHERE {column} NOT NULL"
            f" AND {column} NOT IN (SELECT {key} FROM {parent})"
        ).rowcount
        for column, parent, key in references
    )
