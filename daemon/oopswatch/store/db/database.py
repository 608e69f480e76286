"""Connections to the database, their transactions, and their errors."""

import fcntl
import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from oopswatch.store.errors import StoreDamaged, StoreError, StoreOutage

FILE_NAME = "oopswatch.db"

BUSY_TIMEOUT_S = 1.0
"""How long the daemon waits for another process's lock: too short to hold up shutdown."""

WAL_KEPT_BYTES = 16 << 20
"""What the write-ahead log shrinks back to after a burst."""

_TURN_FILE_NAME = "writers.lock"
_TURN_POLL_S = 0.005


def error_type(error: Exception) -> type[StoreError]:
    """The error to raise for a failure: damage, an outage, or a mistake in what was asked."""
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


def connect(path: Path, timeout_s: float = BUSY_TIMEOUT_S) -> sqlite3.Connection:
    """A connection for one thread at a time, with explicit transactions."""
    db = sqlite3.connect(path, timeout_s, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA foreign_keys = ON")
    # An alert that was sent must not be forgotten in a power cut, and raised under another id.
    db.execute("PRAGMA synchronous = FULL")
    db.execute("PRAGMA temp_store = MEMORY")  # Else each savepoint may spill into a file.
    db.execute(f"PRAGMA journal_size_limit = {WAL_KEPT_BYTES}")
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """One snapshot of the database."""
    db.execute("BEGIN")
    with db:
        yield db


@contextmanager
def write_transaction(db: sqlite3.Connection, path: Path) -> Iterator[sqlite3.Connection]:
    """Changes that are made together or not at all, in turn with other processes.

    SQLite polls for its write lock, so a process that writes without pause would keep it for good.
    Each writer therefore holds a second lock while it waits, which keeps the other from repeating.
    """
    with ExitStack() as stack:
        with suppress(OSError):  # Taking turns is a courtesy: SQLite's lock is what protects.
            _wait_for_lock(stack.enter_context(path.with_name(_TURN_FILE_NAME).open("ab")))
        db.execute("BEGIN IMMEDIATE")
    with db:
        yield db


def _wait_for_lock(file: IO[bytes]) -> None:
    """Poll, since a blocking lock would wait for ever on a process that was suspended."""
    for _ in range(round(BUSY_TIMEOUT_S / _TURN_POLL_S)):
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(_TURN_POLL_S)


def touch(db: sqlite3.Connection) -> None:
    """Write one page and change nothing, as proof that the disk works."""
    db.execute(f"PRAGMA user_version = {schema_version(db):d}")


def schema_version(db: sqlite3.Connection) -> int:
    """How many migrations the database has had. It is also the cheapest read there is."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def inspect(path: Path) -> sqlite3.Connection:
    """A connection that leaves the database's files as they are."""
    # Even a read-only connection would create the log and its index; an immutable one does not.
    has_log = Path(f"{path}-wal").exists()
    uri = f"{path.absolute().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
    db = sqlite3.connect(uri, BUSY_TIMEOUT_S, check_same_thread=False, uri=True)
    db.row_factory = sqlite3.Row
    return db
