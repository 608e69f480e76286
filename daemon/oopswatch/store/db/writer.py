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

from oopswatch.store.db.database import connect, error_type, transaction
from oopswatch.store.errors import StoreDamaged, StoreError, StoreOutage

T = TypeVar("T")

MAX_BATCH_S = 0.05
"""A transaction takes no more jobs after this long, which bounds what sharing adds to a wait."""

STUCK_S = 30.0
"""A transaction that takes this long is waiting for a disk that has stopped answering."""

CALM_S = 3.0
"""A full disk still takes small writes, so it is well only when nobody's retries have failed."""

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
        self._failure: str | None = None
        self._calm_at = 0.0
        self._busy_since: float | None = None
        self._thread = threading.Thread(target=self._run, name="store-writer", daemon=True)
        self._thread.start()

    @property
    def problem(self) -> str | None:
        """Why transactions fail, if they do."""
        if (since := self._busy_since) is not None and time.monotonic() - since > STUCK_S:
            return f"a write to {self._path} has been under way for over {STUCK_S:g} s"
        return self._failure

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
                    self._busy_since = time.monotonic()
                    self._run_batch(job)
                    self._busy_since = None

    def _run_batch(self, first: _Job) -> None:
        batch, outcomes = [first], []
        try:
            with transaction(self._db, write=True):
                deadline = time.monotonic() + MAX_BATCH_S
                outcomes.append(self._attempt(first))
                while time.monotonic() < deadline and (job := self._take()):
                    batch.append(job)
                    outcomes.append(self._attempt(job))
        except Exception as error:
            # Those who wait would meet the same lock or full disk, each after its own time-out.
            batch.extend(iter(self._take, None))
            problem = f"cannot write to {self._path}: {error}"
            outage = StoreDamaged if error_type(error) is StoreDamaged else StoreOutage
            outcomes = [outage(problem) for _ in batch]
            self._note_failure(problem, error)
        else:
            self._note_success()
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
            if error_type(error) is not StoreError:
                raise
            self._db.execute("ROLLBACK TO job")
            outcome = error
            if not isinstance(error, StoreError):
                log.exception("a write to the store failed")
                outcome = StoreError(f"cannot write to {self._path}: {error!r}")
        self._db.execute("RELEASE job")
        return outcome

    def _note_failure(self, problem: str, error: Exception) -> None:
        if problem != self._failure:
            log.error("the store cannot be written", reason=problem)
        self._failure = problem
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
            self._calm_at = time.monotonic() + CALM_S

    def _note_success(self) -> None:
        if self._failure and time.monotonic() >= self._calm_at:
            log.info("the store can be written again")
            self._failure = None
