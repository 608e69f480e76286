"""The threads that use the database: one writer, and a pool of readers."""

import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import structlog

from oopswatch.runtime.clock import Clock
from oopswatch.runtime.health import Problem
from oopswatch.store.db.database import (
    connect,
    error_type,
    explained,
    transaction,
    write_transaction,
)
from oopswatch.store.errors import StoreDamaged, StoreError, StoreOutage
from oopswatch.store.transactions import Job, T

READER_THREADS = 3
"""Enough that a slow page and a scrape together do not hold up an alert."""

MAX_BATCH_S = 0.05
"""A transaction takes no more jobs after this long, which bounds what sharing adds to a wait."""

STUCK_S = 30.0
"""A transaction that takes this long is waiting for a disk that has stopped answering."""

RECOVERED_AFTER_S = 3.0
"""Time without a failed write before an outage counts as over. A full disk takes small writes."""

log = structlog.get_logger()


class _Queued(NamedTuple):
    work: Job[Any]
    future: Future[Any]


class Writer:
    """Runs jobs in order. Each is all or nothing, and is done only once it is on the disk.

    Jobs that wait together share a transaction, and so one fsync. The queue needs no bound:
    every caller waits for one job before it submits another.
    """

    def __init__(self, path: Path, clock: Clock, problem: Problem) -> None:
        self._path, self._clock, self._problem = path, clock, problem
        self._db = connect(path)
        self._jobs: SimpleQueue[_Queued | None] = SimpleQueue()
        self._recovered_at = 0.0
        self._busy_since: float | None = None
        self._thread = threading.Thread(target=self._run, name="store-writer", daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        """Whether no transaction is under way."""
        return self._busy_since is None

    def report_if_stuck(self) -> None:
        """Set the problem if the current transaction has taken far too long."""
        if (since := self._busy_since) is not None and self._clock.monotonic() - since > STUCK_S:
            self._problem.set(f"a write to {self._path} has been under way for over {STUCK_S:g} s")

    def submit(self, work: Job[T]) -> Future[T]:
        """Queue a job. Its future fails with StoreError, and no other exception."""
        future: Future[T] = Future()
        self._jobs.put(_Queued(work, future))
        return future

    def close(self) -> None:
        """Finish the queued jobs, and stop. No job may be submitted from now on."""
        self._jobs.put(None)
        self._thread.join()

    def _run(self) -> None:
        with closing(self._db):
            while job := self._jobs.get():
                if job.future.set_running_or_notify_cancel():
                    self._busy_since = self._clock.monotonic()
                    self._run_batch(job)
                    self._busy_since = None

    def _run_batch(self, first: _Queued) -> None:
        batch, outcomes = [first], []
        try:
            with write_transaction(self._db, self._path):
                deadline = self._clock.monotonic() + MAX_BATCH_S
                outcomes.append(self._attempt(first))
                while self._clock.monotonic() < deadline and (job := self._take()):
                    batch.append(job)
                    outcomes.append(self._attempt(job))
        except Exception as error:
            # Those who wait would meet the same lock or full disk, each after its own time-out.
            batch.extend(iter(self._take, None))
            reason = f"cannot write to {self._path}: {error}"
            outage = StoreDamaged if error_type(error) is StoreDamaged else StoreOutage
            outcomes = [outage(reason) for _ in batch]
            self._problem.set(reason)
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                self._recovered_at = self._clock.monotonic() + RECOVERED_AFTER_S
        else:
            if self._clock.monotonic() >= self._recovered_at:
                self._problem.clear()
        for job, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, StoreError):
                job.future.set_exception(outcome)
            else:
                job.future.set_result(outcome)

    def _take(self) -> _Queued | None:
        """The next job that is waiting and still wanted."""
        while not self._jobs.empty():
            job = self._jobs.get()
            if job is None:
                self._jobs.put(None)
                break
            if job.future.set_running_or_notify_cancel():
                return job
        return None

    def _attempt(self, job: _Queued) -> Any:
        """The job's result, or a StoreError if the fault was its own and not the database's."""
        self._db.execute("SAVEPOINT job")
        try:
            outcome = job.work(self._db)
        except Exception as error:
            if error_type(error) is not StoreError:
                raise
            self._db.execute("ROLLBACK TO job")
            outcome = error
            if not isinstance(error, StoreError):
                log.exception("a write to the store failed")
                outcome = StoreError(f"cannot write to {self._path}: {error!r}")
        self._db.execute("RELEASE job")
        return outcome


class Readers:
    """A few threads, each with a read-only connection. In WAL mode they wait for no writer."""

    def __init__(self, path: Path, connect: Callable[[Path], sqlite3.Connection]) -> None:
        self._path, self._connect = path, connect
        self._pool = ThreadPoolExecutor(READER_THREADS, "store-reader")
        self._connections: dict[int, sqlite3.Connection] = {}

    def submit(self, query: Job[T]) -> Future[T]:
        """Queue a query. It sees one snapshot throughout."""
        return self._pool.submit(self._run, query)

    def close(self) -> None:
        """Finish the queued queries, and stop."""
        self._pool.shutdown()
        for db in self._connections.values():
            db.close()

    def _run(self, query: Job[T]) -> T:
        with explained(self._path), transaction(self._connection()) as db:
            return query(db)

    def _connection(self) -> sqlite3.Connection:
        thread = threading.get_ident()
        if thread not in self._connections:
            self._connections[thread] = self._connect(self._path)
            self._connections[thread].execute("PRAGMA query_only = ON")
        return self._connections[thread]
