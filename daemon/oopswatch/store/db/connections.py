"""The database's writer and readers, and reopening them after a fault."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from oopswatch.runtime.health import Health, Problem
from oopswatch.store import cursors
from oopswatch.store.db import corruption, database, schema
from oopswatch.store.db.workers import Readers, Writer
from oopswatch.store.errors import StoreDamaged, StoreError, StoreOutage
from oopswatch.store.folder import why_unwritable
from oopswatch.store.transactions import Job, T


class _Workers(NamedTuple):
    writer: Writer | None
    """None if the disk was full or read-only at the start, when SQLite cannot begin its log."""
    readers: Readers


class Connections:
    """One database, in a folder that the caller owns. Any thread may use it."""

    def __init__(self, path: Path, health: Health) -> None:
        self._path, self._clock = path, health.clock
        self._unwritable = Problem(
            health,
            "store",
            failed="the store cannot be written",
            recovered="the store can be written again",
        )
        self._damage = Problem(
            health, "store", failed="the database seems damaged", recovered="the database is sound"
        )
        self._workers_lock = threading.Lock()
        self._recovery_lock = threading.Lock()
        self._is_closed = False
        self._workers: _Workers | None
        if reason := why_unwritable(path.parent):
            if not schema.is_current(path):
                raise StoreOutage(reason)
            self.uuid, self._workers = _uuid(path), self._connect_to_read()
            self._unwritable.set(reason)
        else:
            self.uuid, self._workers = _prepare(path), self._connect()

    @property
    def outage(self) -> str | None:
        """Why the database cannot be used now, if it cannot."""
        return self._damage.reason or self._unwritable.reason

    @property
    def seems_damaged(self) -> bool:
        """Whether `recover` would examine the whole database."""
        return self._damage.reason is not None

    def read(self, query: Job[T]) -> Future[T]:
        """Queue a query."""
        return self._submit(lambda workers: workers.readers, query)

    def write(self, change: Job[T]) -> Future[T]:
        """Queue a change."""
        return self._submit(lambda workers: workers.writer, change)

    def report_stuck_write(self) -> None:
        """Show in health if the disk has stopped answering."""
        if (workers := self._workers) and workers.writer:
            workers.writer.report_if_stuck()

    def recover(self) -> None:
        """Make one attempt to end the outage. It blocks, for long if there is damage to repair."""
        with self._recovery_lock, suppress(StoreError):
            if self._is_closed:
                return
            if self.seems_damaged:
                self._repair()
            elif self._workers and not self._workers.writer:
                self._start_writing()
            elif self._workers and self._workers.writer and self._workers.writer.is_idle:
                # Whoever met the fault may not try again, and only a write can show it is over.
                self.write(database.touch)

    def close(self) -> None:
        """Finish what is queued, and stop."""
        with self._recovery_lock:
            self._is_closed = True
            self._disconnect()

    def _submit(
        self, choose: Callable[[_Workers], Readers | Writer | None], job: Job[T]
    ) -> Future[T]:
        with self._workers_lock:
            if not (worker := choose(self._workers) if self._workers else None):
                raise StoreOutage(self.outage or f"{self._path} is closed")
            future = worker.submit(job)
        future.add_done_callback(self._note_damage)
        return future

    def _note_damage(self, future: Future[Any]) -> None:
        error = None if future.cancelled() else future.exception()
        if isinstance(error, StoreDamaged) and not self.seems_damaged:
            self._damage.set(f"the database seems damaged, and is being examined: {error}")

    def _start_writing(self) -> None:
        if why_unwritable(self._path.parent):
            return
        self._disconnect()
        try:
            with database.explained(self._path):
                self._workers = self._connect()
        except StoreError as error:
            self._workers = self._connect_to_read()
            self._unwritable.set(str(error))
        else:
            self._unwritable.clear()

    def _repair(self) -> None:
        try:
            with database.explained(self._path):
                corruption.finish_replacing(self._path)
                if corruption.is_damaged(self._path):
                    self._damage.set(f"{self._path} is damaged, and is being set aside")
                    self._disconnect()
                    corruption.replace(self._path, self.uuid)
                self._workers = self._workers or self._connect()
        except StoreError as error:
            self._damage.set(f"cannot replace the damaged database: {error}")
        else:
            self._damage.clear()

    def _connect(self) -> _Workers:
        writer = Writer(self._path, self._clock, self._unwritable)
        return _Workers(writer, Readers(self._path, database.connect))

    def _connect_to_read(self) -> _Workers:
        return _Workers(None, Readers(self._path, database.inspect))

    def _disconnect(self) -> None:
        with self._workers_lock:
            workers, self._workers = self._workers, None
        if workers:
            workers.readers.close()
        if workers and workers.writer:
            workers.writer.close()


def _prepare(path: Path) -> str:
    """Create, upgrade or replace the database. Returns its UUID."""
    with database.explained(path):
        corruption.finish_replacing(path)
    try:
        return _upgrade(path)
    except StoreDamaged:
        if not corruption.is_damaged(path):
            raise
    corruption.replace(path)
    return _upgrade(path)


def _upgrade(path: Path) -> str:
    with database.explained(path):
        schema.migrate(path)
        return _uuid(path)


def _uuid(path: Path) -> str:
    with closing(database.inspect(path)) as db:
        cursors.load_all(db)  # If any is lost, the UUID must change before it is used.
        if row := db.execute("SELECT uuid FROM store").fetchone():
            return str(row["uuid"])
    raise StoreDamaged(f"{path} has lost its UUID")
