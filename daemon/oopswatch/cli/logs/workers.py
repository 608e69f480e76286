"""Runs a generator function over many files on all cores, and keeps the results in order.

A process pool would return each file's results in one piece, however many there are. Here they
stream through a bounded queue.
"""

import gc
import multiprocessing
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from multiprocessing.connection import Connection
from queue import Queue
from typing import Generic, TypeVar

from oopswatch.logfiles import File

MAX_QUEUED = 1000
"""The results that a worker may be ahead by. A crash takes about 30 kB."""

Result = TypeVar("Result")


def in_parallel(
    job: Callable[[File], Iterable[Result]],
    files: Sequence[File],
    worker_count: int,
    on_death: Callable[[File], Result],
) -> Iterator[Result]:
    """Yield the results of `job` for each file in turn.

    If a worker dies, a new one takes over. `on_death` gives the last result of a file that kills
    a second worker.
    """
    workers: list[_Worker[Result]] = []
    try:
        workers.extend(_Worker(job, files[at::worker_count]) for at in range(worker_count))
        for index, file in enumerate(files):
            turn, received = index % worker_count, 0
            try:
                for result in workers[turn].next_results():
                    received += 1
                    yield result
            except _WorkerDiedError:
                # It may have died of a later file, with this one's results still in its queue.
                workers[turn].close()
                workers[turn] = _Worker(job, files[index + worker_count :: worker_count])
                with closing(_Worker(job, [file])) as retry:
                    try:
                        yield from islice(retry.next_results(), received, None)
                    except _WorkerDiedError:
                        yield on_death(file)
    finally:
        for worker in workers:
            worker.close()


class _WorkerDiedError(Exception):
    """A worker was killed, perhaps for lack of memory."""


class _Worker(Generic[Result]):
    """A process that works through its share of the files."""

    def __init__(self, job: Callable[[File], Iterable[Result]], files: Sequence[File]) -> None:
        context = multiprocessing.get_context("fork")  # The worker inherits the compiled parser.
        self._results, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=self._work, args=(job, files, sender), daemon=True)
        self._process.start()
        sender.close()

    def next_results(self) -> Iterator[Result]:
        """The results for the worker's next file."""
        try:
            yield from iter(self._results.recv, None)
        except (EOFError, OSError) as error:
            raise _WorkerDiedError from error

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._results.close()

    def _work(
        self, job: Callable[[File], Iterable[Result]], files: Sequence[File], sender: Connection
    ) -> None:
        gc.freeze()  # A collection would walk, and so copy, all that the parent has built.
        self._results.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly if the parent is killed.
        queue: Queue[Result | None] = Queue(MAX_QUEUED)
        threading.Thread(target=_send, args=(queue, sender), daemon=True).start()
        for file in files:
            for result in job(file):
                queue.put(result)
            queue.put(None)
        queue.join()


def _send(queue: Queue[Result | None], sender: Connection) -> None:
    with sender:
        while True:
            sender.send(queue.get())
            queue.task_done()
