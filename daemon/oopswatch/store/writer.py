"""The one thread that writes. Jobs that wait together share a transaction, and so one fsync."""

import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import structlog

from oopswatch.store.database import connect, transaction
from oopswatch.store.errors import StoreError, StoreOutage

T = TypeVar("T")

MAX_BATCH_S = 0.05
"""A transaction takes no more jobs after this long, which bounds what sharing adds to a wait."""

log = structlog.get_logger()


class _Job(NamedTuple):
    work: Callable[[sqlite3.Connection], Any]
    future: Future[Any]


class Writer:
    """Runs jobs in order. Each is all or nothing, and is done only once it is on the disk.

    The queue needs no bound of its own: every caller waits for one job before it submits another.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db = connect(path)
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._closing = False
        self._closing_lock = threading.Lock()
        self.problem: str | None = None
        """Why the last transaction failed, if it did."""
        self._thread = threading.Thread(target=self._run, name="store-writer", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[sqlite3.Connection], T]) -> Future[T]:
        """Queue a job. Its future fails with StoreError, and no other exception."""
        future: Future[T] = Future()
        with self._closing_lock:
            if self._closing:
                raise StoreError(f"{self._path} is closed")
            self._jobs.put(_Job(work, future))
        return future

    def close(self) -> None:
        """Finish the queued jobs, and stop."""
        with self._closing_lock:
            self._closing = True
            self._jobs.put(None)
        self._thread.join()

    def _run(self) -> None:
        with closing(self._db):
            while job := self._jobs.get():
                if job.future.set_running_or_notify_cancel():
                    self._run_batch(job)

    def _run_batch(self, first: _Job) -> None:
        batch, outcomes = [first], []
        try:
            with transaction(self._db, write=True):
                deadline = time.monotonic() + MAX_BATCH_S
                outcomes.append(self._attempt(first))
                while time.monotonic() < deadline and (job := self._take()):
                    batch.append(job)
                    outcomes.append(self._attempt(job))
        except sqlite3.Error as error:
            # Those who wait would meet the same lock or full disk, each after its own time-out.
            batch.extend(iter(self._take, None))
            problem = f"cannot write to {self._path}: {error}"
            outcomes = [StoreOutage(problem) for _ in batch]
            self._set_problem(problem)
        else:
            self._set_problem(None)
        for job, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, StoreError):
                job.future.set_exception(outcome)
            else:
                job.future.set_result(outcome)

    def _take(self) -> _Job | None:
        """The next job that is waiting and still wanted."""
        while not self._jobs.empty():
            job = self._jobs.get()
            if job is None:
                self._jobs.put(None)
                break
            if job.future.set_running_or_notify_cancel():
                return job
        return None

    def _attempt(self, job: _Job) -> Any:
        """The job's result, or a StoreError if the fault was its own and not the database's."""
        self._db.execute("SAVEPOINT job")
        try:
            outcome = job.work(self._db)
        except Exception as error:
            if _is_outage(error):
                raise
            self._db.execute("ROLLBACK TO job")
            log.exception("a write to the store failed")
            outcome = StoreError(f"cannot write to {self._path}: {error!r}")
        self._db.execute("RELEASE job")
        return outcome

    def _set_problem(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.error("the store cannot be written", reason=problem)
        elif self.problem and not problem:
            log.info("the store can be written again")
        self.problem = problem


def _is_outage(error: Exception) -> bool:
    # SQLite reports a damaged file with the base class itself.
    return type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError)
