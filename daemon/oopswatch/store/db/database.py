"""Opening the database, and bringing its schema up to date."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path

from oopswatch.store.errors import StoreDamaged, StoreError, StoreOutage
from oopswatch.store.folder import owning

FILE_NAME = "oopswatch.db"
APPLICATION_ID = int.from_bytes(b"oops")

BUSY_TIMEOUT_S = 1.0
"""Longer than any of our transactions, and short enough that a lock cannot hold up shutdown."""

WAL_KEPT_BYTES = 16 << 20
"""What the write-ahead log shrinks back to after a burst."""


@cache
def migrations() -> tuple[str, ...]:
    """The numbered scripts, in order. A database's `user_version` is how many it has had."""
    scripts = sorted(files(__package__).joinpath("migrations").iterdir(), key=lambda s: s.name)
    return tuple(script.read_text("utf-8") for script in scripts if script.name.endswith(".sql"))


def error_type(error: Exception) -> type[StoreError]:
    """Whose fault a failure is: the database's contents, its surroundings, or the caller's."""
    # SQLite reports a damaged file with the base class itself.
    if type(error) in (sqlite3.DatabaseError, json.JSONDecodeError, StoreDamaged):
        return StoreDamaged
    if isinstance(error, sqlite3.OperationalError):
        # An emptied file has no tables, and garbled text is no UTF-8.
        is_suspect = str(error).startswith(("no such table", "Could not decode", "malformed"))
        return StoreDamaged if is_suspect else StoreOutage
    return StoreError


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the failures of SQLite and the disk into a StoreError that names the database."""
    try:
        yield
    except (sqlite3.Error, json.JSONDecodeError) as error:
        raise error_type(error)(f"{path}: {error}") from error
    except UnicodeDecodeError as error:  # Of SQLite's own message, which quotes the schema.
        raise StoreDamaged(f"{path}: malformed database schema") from error
    except OSError as error:
        raise StoreOutage(f"{path}: {error.strerror}") from error


def connect(path: Path) -> sqlite3.Connection:
    """A connection for one thread at a time, with explicit transactions."""
    db = sqlite3.connect(path, BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA foreign_keys = ON")
    # An alert that was sent must not be forgotten in a power cut, and raised under another id.
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA temp_store = MEMORY")  # Else each savepoint may spill into a file.
    db.execute(f"PRAGMA journal_size_limit = {WAL_KEPT_BYTES}")
    return db


@contextmanager
def transaction(db: sqlite3.Connection, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One snapshot to read; with `write`, changes that are made together or not at all."""
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    with db:
        yield db


def migrate(path: Path, up_to: int | None = None) -> None:
    """Create or upgrade the database, one transaction a step. The caller owns the folder."""
    version = _version(path)
    with closing(connect(path)) as db:
        if version == 0:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # Only an empty database can choose.
        db.execute("PRAGMA journal_mode = WAL")
        for number, script in enumerate(migrations()[version:up_to], version + 1):
            db.executescript(
                f"BEGIN IMMEDIATE; {script}\n"
                f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}; COMMIT"
            )


@contextmanager
def visiting(folder: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One transaction on an existing store, for a command that may run beside the daemon."""
    path = folder / FILE_NAME
    with explained(path):
        if not path.exists():
            raise StoreError(f"no oopswatch database in {folder}: is that the right --state?")
        if not is_current(path):
            with owning(folder):  # Never change the schema under an older, running daemon.
                migrate(path)
        with closing(connect(path)) as db, transaction(db, write=write):
            yield db


def inspect(path: Path) -> sqlite3.Connection:
    """A connection that leaves the database's files as they are."""
    # Even a read-only connection would create the log and its index; an immutable one does not.
    has_log = Path(f"{path}-wal").exists()
    uri = f"{path.absolute().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
    db = sqlite3.connect(uri, BUSY_TIMEOUT_S, check_same_thread=False, uri=True)
    db.row_factory = sqlite3.Row
    return db


def is_current(path: Path) -> bool:
    """Whether the database exists, and needs no migration."""
    return _version(path) == len(migrations())


def _version(path: Path) -> int:
    """The schema version of a database that is ours to use. Any other is left as it was found."""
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
