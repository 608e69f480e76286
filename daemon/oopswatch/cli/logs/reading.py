"""The crashes in the logs that a command line names, and how reading those logs went."""

import os
from bisect import bisect
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

from oopswatch import kernel
from oopswatch.cli.logs.saved import (
    SavedError,
    is_meant_as_saved_json,
    is_saved_json,
    read_findings,
)
from oopswatch.cli.logs.tally import Grouping, Tally
from oopswatch.cli.options import ParserArguments
from oopswatch.cli.progress import ProgressBar
from oopswatch.cli.terminal import EXIT_BAD_INPUT, Refusal, complain
from oopswatch.logfiles import Log, find_files, read_file, size_on_disk
from oopswatch.runner.findings import Finding

WARM_UP_BYTES = 200_000
"""Files are read here up to this total. Workers then inherit the patterns that were compiled."""

MIN_PARALLEL_BYTES = 500_000
"""If less than this remains, it is parsed sooner than workers are started."""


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
        self,
        paths: Sequence[str],
        settings: ParserArguments,
        *,
        with_saved_json: bool = False,
        output: Path | None = None,
    ) -> None:
        """With `with_saved_json`, a file may also hold the JSON records that a command wrote.

        `output` is a file that the command writes, which is no log even if it lies among them.
        """
        self.read_count = 0
        self.failures: dict[str, str] = {}
        """The reason for each log that could not be read to its end, by the log's name."""
        self._paths = paths
        self._settings = settings
        self._with_saved_json = with_saved_json
        self._output = output

    def findings(self, *, is_printing: bool = False) -> Iterator[Finding]:
        """Yield the crashes in the order of their logs.

        With `is_printing`, the progress bar makes room for the caller to print each crash.
        """
        files = list(find_files(self._paths, self._fail))
        if self._output:
            output = os.path.realpath(self._output)
            files = [file for file in files if os.path.realpath(file) != output]
        sizes = [size_on_disk(file) for file in files]
        total_bytes = None if None in sizes else sum(filter(None, sizes))
        with closing(ProgressBar(total_bytes)) as progress:
            for event in self._events(files, sizes):
                if isinstance(event, _Progress):
                    self.read_count += event.logs
                    progress.advance(event.read_bytes)
                elif isinstance(event, _Failure):
                    with progress.hidden():
                        self._fail(*event)
                else:
                    with progress.hidden() if is_printing else nullcontext():
                        yield event

    @property
    def no_logs_message(self) -> str:
        """What to say if the paths hold no log."""
        return f"there is no log to read in {', '.join(self._paths)}"

    def _fail(self, name: str, reason: str) -> None:
        if name not in self.failures:
            self.failures[name] = reason
            complain(f"{name}: {reason}")

    def _events(self, files: Sequence[str], sizes: Sequence[int | None]) -> Iterator[_Event]:
        cores = len(os.sched_getaffinity(0))
        read_here = len(files) if cores < 2 else _count_to_read_here(sizes)
        for file in files[:read_here]:
            yield from self._read(file)
        if rest := files[read_here:]:
            from oopswatch.cli.logs.workers import in_parallel

            yield from in_parallel(self._read, rest, min(cores, len(rest)), _killed)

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
            if self._with_saved_json and self._has_records(log.name, first):
                yield from ([finding] for finding in read_findings(chunks))
                return
            parser = kernel.Parser(log.name, written_by=log.written_by, **self._settings)
            for chunk in chunks:
                yield [Finding(crash) for crash in parser.feed(chunk)]
            yield [Finding(crash) for crash in parser.close()]
        except SavedError as error:
            yield [_Failure(log.name, str(error))]
        except Exception as error:
            yield [_Failure(log.name, f"the parser failed, which is a bug in oopswatch: {error!r}")]

    def _has_records(self, name: str, head: bytes) -> bool:
        # A folder of results may hold any JSON, so only a file that was named is held to it.
        return is_saved_json(head) or (name in self._paths and is_meant_as_saved_json(name, head))


def tally_of(path: str, settings: ParserArguments, grouping: Grouping | None = None) -> Tally:
    """The bugs in logs or saved JSON. It ends the command unless there are some, all readable."""
    logs, tally = Logs([path], settings, with_saved_json=True), Tally(grouping)
    for finding in logs.findings():
        tally.add(*finding)
    if logs.failures:
        raise SystemExit(EXIT_BAD_INPUT)
    if not logs.read_count:
        raise Refusal(logs.no_logs_message)
    return tally


def _count_to_read_here(sizes: Sequence[int | None]) -> int:
    """How many of the first files to read without workers. A pipe, which has no size, means all."""
    known = [size for size in sizes if size is not None]
    warm_up = bisect(list(accumulate(known)), WARM_UP_BYTES)
    rest = known[warm_up:]
    is_worth_workers = len(rest) > 1 and sum(rest) >= MIN_PARALLEL_BYTES
    return warm_up if is_worth_workers and None not in sizes else len(sizes)


def _killed(file: str) -> _Failure:
    return _Failure(file, "the process that was reading it was killed")
