"""Creating the database, and bringing its schema up to date."""

import json
import sqlite3
from contextlib import closing, suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

from oopswatch.store.db.codec import labels_to_text, unpack
from oopswatch.store.db.database import connect, inspect
from oopswatch.store.errors import StoreError
from oopswatch.store.machines.identity import machine_of

APPLICATION_ID = int.from_bytes(b"oops")

MIN_SQLITE = (3, 35)
"""The first with RETURNING, and with ON CONFLICT that names no column."""


@cache
def migrations() -> tuple[str, ...]:
    """The numbered scripts, in order. A database's `user_version` is how many it has had."""
    scripts = sorted(files(__package__).joinpath("migrations").iterdir(), key=lambda s: s.name)
    return tuple(script.read_text("utf-8") for script in scripts if script.name.endswith(".sql"))


def migrate(path: Path, up_to: int | None = None) -> None:
    """Create or upgrade the database, one transaction a step. The caller owns the folder."""
    version = _version(path)
    with closing(connect(path)) as db:
        if version == 0:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # Only an empty database can choose.
        db.execute("PRAGMA journal_mode = WAL")
        db.create_function("labels_in_report", 1, _labels_in_report)
        db.create_function("unpacked", 1, _unpacked)
        db.create_function("machine_of", 4, machine_of)
        for number, script in enumerate(migrations()[version:up_to], version + 1):
            db.executescript(
                f"BEGIN IMMEDIATE; {script}\n"
                f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}; COMMIT"
            )


def is_current(path: Path) -> bool:
    """Whether the database exists, and needs no migration."""
    return _version(path) == len(migrations())


def _labels_in_report(content: bytes | None) -> str:
    """For migrations, since SQL cannot unpack a report."""
    try:
        return labels_to_text(unpack(content or b"", dict)["crash"].get("labels", {}))
    except sqlite3.DatabaseError:
        return labels_to_text({})


def _unpacked(content: bytes | None) -> str | None:
    """For migrations: the JSON in a blob, unless that is garbled."""
    with suppress(sqlite3.DatabaseError):
        return json.dumps(unpack(content or b"", dict))
    return None


def _version(path: Path) -> int:
    """The schema version of a database that is ours to use. Any other is left as it was found."""
    if sqlite3.sqlite_version_info < MIN_SQLITE:
        raise StoreError(
            f"oopswatch needs SQLite {'.'.join(map(str, MIN_SQLITE))} or later, and this Python "
            f"has {sqlite3.sqlite_version}: use a newer Python, or the container image"
        )
    if not path.exists():
        return 0
    with closing(inspect(path)) as db:
        owner, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    if tables and owner != APPLICATION_ID:
        raise StoreError(f"{path} is not an oopswatch database")
    if version > len(migrations()):
        raise StoreError(
            f"{path} was written by a newer oopswatch (schema {version}; this release knows "
            f"{len(migrations())}): upgrade, or choose another --state"
        )
    return int(version)
