"""The crashes in the logs that a command line names, and how reading those logs went."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import chain
from typing import NamedTuple

from oopswatch import kernel
from oopswatch.cli.logs.saved import SavedError, is_saved_json, read_findings
from oopswatch.cli.options import ParserSettings
from oopswatch.cli.progress import ProgressBar
from oopswatch.cli.terminal import EXIT_BAD_INPUT, Refusal, complain
from oopswatch.logfiles import Log, find_files, read_file, size_on_disk
from oopswatch.runner import Finding

MIN_PARALLEL_BYTES = 200_000
"""Less input than this is parsed sooner than workers are started."""


class _Failure(NamedTuple):
    name: str
    reason: str


class _Progress(NamedTuple):
    read_bytes: int = 0
    logs: int = 0


_Event = Finding | _Failure | _Progress


class Logs:
    """Files, folders and archives of logs. A failure in one log does not touch the others."""

    def __init__(
        self, paths: Sequence[str], settings: ParserSettings, *, with_saved_json: bool = False
    ) -> None:
        """With `with_saved_json`, a file may also hold the JSON records that a command wrote."""
        self.read_count = 0
        self.failures: dict[str, str] = {}
        """The reason for each log that could not be read to its end, by the log's name."""
        self._paths = paths
        self._settings = settings
        self._with_saved_json = with_saved_json

    def findings(self, *, is_printing: bool = False) -> Iterator[Finding]:
        """Yield the crashes in the order of their logs.

        With `is_printing`, the progress bar makes room for the caller to print each crash.
        """
        files = list(find_files(self._paths, self._fail))
        sizes = [size_on_disk(file) for file in files]
        total_bytes = None if None in sizes else sum(filter(None, sizes))
        with closing(ProgressBar(total_bytes)) as progress:
            for event in self._events(files, total_bytes):
                if isinstance(event, _Progress):
                    self.read_count += event.logs
                    progress.advance(event.read_bytes)
                elif isinstance(event, _Failure):
                    with progress.hidden():
                        self._fail(*event)
                else:
                    with progress.hidden() if is_printing else nullcontext():
                        yield event

    def all_findings(self) -> Iterator[Finding]:
        """Like `findings`, but end the command unless there are logs and all can be read."""
        yield from self.findings()
        if self.failures:
            raise SystemExit(EXIT_BAD_INPUT)
        if not self.read_count:
            raise Refusal(self.no_logs_message)

    @property
    def no_logs_message(self) -> str:
        """What to say if the paths hold no log."""
        return f"there is no log to read in {', '.join(self._paths)}"

    def _fail(self, name: str, reason: str) -> None:
        if name not in self.failures:
            self.failures[name] = reason
            complain(f"{name}: {reason}")

    def _events(self, files: Sequence[str], total_bytes: int | None) -> Iterator[_Event]:
        worker_count = min(len(files), len(os.sched_getaffinity(0)))
        # With a pipe among the files there is no total, and only this process reads.
        if worker_count < 2 or (total_bytes or 0) < MIN_PARALLEL_BYTES:
            return chain.from_iterable(map(self._read, files))
        from oopswatch.cli.logs.workers import in_parallel

        def on_death(file: str) -> _Event:
            return _Failure(file, "the process that was reading it was killed")

        return in_parallel(self._read, files, worker_count, on_death)

    def _read(self, file: str) -> Iterator[_Event]:
        """One file's events. This may run in a worker, so it neither prints nor changes `self`."""
        pending: list[_Event] = []
        logs = read_file(
            file,
            on_error=lambda name, reason: pending.append(_Failure(name, reason)),
            on_read=lambda size: pending.append(_Progress(read_bytes=size)),
        )
        for log in logs:
            yield _Progress(logs=1)
            for events in self._parse(log):
                yield from (*pending, *events)
                pending.clear()
        yield from pending

    def _parse(self, log: Log) -> Iterator[Sequence[_Event]]:
        """Yield what each chunk of a log brings, even if that is nothing."""
        first = next(log.chunks, b"")
        chunks = chain([first], log.chunks)
        try:
            if self._with_saved_json and is_saved_json(first):
                yield from ([finding] for finding in read_findings(chunks))
                return
            parser = kernel.Parser(log.name, **self._settings)
            for chunk in chunks:
                yield [Finding(crash) for crash in parser.feed(chunk)]
            yield [Finding(crash) for crash in parser.close()]
        except SavedError as error:
            yield [_Failure(log.name, str(error))]
        except Exception as error:
            yield [_Failure(log.name, f"the parser failed, which is a bug in oopswatch: {error!r}")]
