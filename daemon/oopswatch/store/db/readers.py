"""Reading beside the writer. In WAL mode, neither waits for the other."""

import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from oopswatch.store.db.database import explained, transaction
from oopswatch.store.errors import StoreError

T = TypeVar("T")

THREADS = 3
"""Enough that a slow page and a scrape together do not hold up an alert."""


class Readers:
    """A few threads, each with a read-only connection of its own."""

    def __init__(self, path: Path, connect: Callable[[Path], sqlite3.Connection]) -> None:
        self._path, self._connect = path, connect
        self._pool = ThreadPoolExecutor(THREADS, "store-reader")
        self._connections: dict[int, sqlite3.Connection] = {}

    def submit(self, query: Callable[[sqlite3.Connection], T]) -> Future[T]:
        """Queue a query. It sees one snapshot throughout."""
        try:
            return self._pool.submit(self._run, query)
        except RuntimeError:
            raise StoreError(f"{self._path} is closed") from None

    def close(self) -> None:
        """Finish the queued queries, and stop."""
        self._pool.shutdown()
        for db in self._connections.values():
            db.close()

    def _run(self, query: Callable[[sqlite3.Connection], T]) -> T:
        with explained(self._path), transaction(self._connection()) as db:
            return query(db)

    def _connection(self) -> sqlite3.Connection:
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = self._connect(self._path)
            self._connections[thread].execute("PRAGMA query_only = ON")
        return self._connections[thread]
