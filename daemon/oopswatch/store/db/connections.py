"""The writer and the readers, and the thread that gets them working again after a fault."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple, TypeVar

import structlog

from oopswatch.store.consoles import cursors
from oopswatch.store.db import damage, database, probe
from oopswatch.store.db.readers import Readers
from oopswatch.store.db.writer import Writer
from oopswatch.store.errors import StoreDamaged, StoreError, StoreOutage
from oopswatch.store.folder import why_unwritable

T = TypeVar("T")

RETRY_S = 1.0
LONGEST_PAUSE_S = 60.0
"""Between repairs, which read the whole database. The pause doubles with each."""

log = structlog.get_logger()


class _Open(NamedTuple):
    writer: Writer | None
    """None if the disk was full or read-only at the start, when SQLite cannot begin its log."""
    readers: Readers


class Connections:
    """One database, in a folder that the caller owns. Any thread may use it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unwritable = why_unwritable(path.parent)
        if self._unwritable and not database.is_current(path):
            raise StoreOutage(self._unwritable)
        self.uuid = _uuid(path) if self._unwritable else _prepare(path)
        self._lock = threading.Lock()
        self._open: _Open | None = self._connect_to_read() if self._unwritable else self._connect()
        self._damage: str | None = None
        self._trouble, self._closing = threading.Event(), threading.Event()
        if self._unwritable:
            log.error("the store cannot be written", reason=self._unwritable)
            self._trouble.set()
        self._nurse = threading.Thread(target=self._recover, name="store-recovery", daemon=True)
        self._nurse.start()

    @property
    def problem(self) -> str | None:
        """What is wrong with the database."""
        writer = opened.writer if (opened := self._open) else None
        return self._unwritable or self._damage or (writer.problem if writer else None)

    def read(self, query: Callable[[Connection], T]) -> Future[T]:
        """Queue a query."""
        return self._submit(lambda opened: opened.readers, query)

    def write(self, change: Callable[[Connection], T]) -> Future[T]:
        """Queue a change."""
        return self._submit(lambda opened: opened.writer, change)

    def close(self) -> None:
        """Finish what is queued, and stop."""
        self._closing.set()
        self._trouble.set()
        self._nurse.join()
        self._disconnect()

    def _submit(
        self, choose: Callable[[_Open], Readers | Writer | None], job: Callable[[Connection], T]
    ) -> Future[T]:
        with self._lock:
            if not (worker := choose(self._open) if self._open else None):
                raise StoreOutage(self.problem or f"{self._path} is closed")
            future = worker.submit(job)
        future.add_done_callback(self._note_outcome)
        return future

    def _note_outcome(self, future: Future[Any]) -> None:
        error = None if future.cancelled() else future.exception()
        if isinstance(error, StoreDamaged) and not self._damage:
            log.error("the database seems damaged", reason=str(error))
            self._damage = f"the database seems damaged, and is being examined: {error}"
        if isinstance(error, StoreOutage):
            self._trouble.set()

    def _recover(self) -> None:
        pause_s = RETRY_S
        while self._trouble.wait() and not self._closing.is_set():
            self._trouble.clear()
            if self._unwritable:
                self._closing.wait(RETRY_S)
                self._start_writing()
            elif self._damage:
                self._repair()
                self._closing.wait(pause_s)
                pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
            elif not self._closing.wait(RETRY_S) and self.problem:
                # Whoever met the fault may not try again, and health would tell of it for ever.
                with suppress(StoreError):
                    self.write(probe.touch).result()
            if self.problem or self._closing.is_set():
                self._trouble.set()

    def _start_writing(self) -> None:
        if why_unwritable(self._path.parent):
            return
        self._disconnect()
        try:
            with database.explained(self._path):
                self._open = self._connect()
        except StoreError as error:
            self._open, self._unwritable = self._connect_to_read(), str(error)
        else:
            self._unwritable = None
            log.info("the store can be written again")

    def _repair(self) -> None:
        try:
            with database.explained(self._path):
                damage.finish_replacing(self._path)
                if damage.is_damaged(self._path):
                    self._damage = f"{self._path} is damaged, and is being set aside"
                    self._disconnect()
                    damage.replace(self._path, self.uuid)
                self._open = self._open or self._connect()
        except StoreError as error:
            log.error("cannot replace the damaged database; will try again", reason=str(error))
            self._damage = f"cannot replace the damaged database: {error}"
        else:
            self._damage = None

    def _connect(self) -> _Open:
        return _Open(Writer(self._path), Readers(self._path, database.connect))

    def _connect_to_read(self) -> _Open:
        return _Open(None, Readers(self._path, database.inspect))

    def _disconnect(self) -> None:
        with self._lock:
            opened, self._open = self._open, None
        if opened:
            opened.readers.close()
        if opened and opened.writer:
            opened.writer.close()


def _prepare(path: Path) -> str:
    """Create, upgrade or replace the database. Returns its UUID."""
    with database.explained(path):
        damage.finish_replacing(path)
    try:
        return _upgrade(path)
    except StoreDamaged:
        if not damage.is_damaged(path):
            raise
    damage.replace(path)
    return _upgrade(path)


def _upgrade(path: Path) -> str:
    with database.explained(path):
        database.migrate(path)
        return _uuid(path)


def _uuid(path: Path) -> str:
    with closing(database.inspect(path)) as db:
        cursors.load_all(db)  # If any is lost, the UUID must change before it is used.
        if row := db.execute("SELECT uuid FROM store").fetchone():
            return str(row["uuid"])
    raise StoreDamaged(f"{path} has lost its UUID")
