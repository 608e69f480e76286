"""The crashes in the logs that a command line names, and how reading those logs went."""

import os
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import accumulate, chain
from typing import NamedTuple

from oopswatch import kernel
from oopswatch.cli.logs.saved import Saved, SavedError
from oopswatch.cli.logs.tally import Tally
from oopswatch.cli.options import ParserArguments
from oopswatch.cli.progress import ProgressBar
from oopswatch.cli.terminal import EXIT_BAD_INPUT, Refusal, complain, echo
from oopswatch.grouping import Grouping
from oopswatch.logfiles import File, Log, Unread, find_files, read_file
from oopswatch.runner.findings import Finding
from oopswatch.text import counted, listed, printable

WARM_UP_BYTES = 200_000
"""Files are read here up to this total. Workers then inherit the patterns that were compiled."""

MIN_PARALLEL_BYTES = 500_000
"""If less than this remains, it is parsed sooner than workers are started."""


class _Progress(NamedTuple):
    read_bytes: int = 0
    logs: int = 0


_Event = Finding | Unread | _Progress


class Logs:
    """Files, folders and archives of logs. A failure in one log does not touch the others."""

    def __init__(
        self, paths: Sequence[str], settings: ParserArguments, saved: Saved | None = None
    ) -> None:
        """With `saved`, a named file may also be a list of bugs."""
        self.read_count = 0
        self.unread = UnreadFiles()
        self._paths, self._settings, self._saved = paths, settings, saved

    def findings(self, *, is_printing: bool = False) -> Iterator[Finding]:
        """Yield the crashes in the order of their logs.

        With `is_printing`, the progress bar makes room for the caller to print each crash.
        """
        files = list(find_files(self._paths, self.unread.add))
        sizes = [file.size for file in files]
        total_bytes = None if None in sizes else sum(filter(None, sizes))
        with closing(ProgressBar(total_bytes)) as progress:
            for event in self._events(files, sizes):
                if isinstance(event, _Progress):
                    self.read_count += event.logs
                    progress.advance(event.read_bytes)
                elif isinstance(event, Unread):
                    with progress.hidden():
                        self.unread.add(event)
                else:
                    with progress.hidden() if is_printing else nullcontext():
                        yield event
        self.unread.print_skipped()

    @property
    def no_logs_message(self) -> str:
        """What to say if the paths hold no log."""
        return f"there is no log to read in {', '.join(self._paths)}"

    def _events(self, files: Sequence[File], sizes: Sequence[int | None]) -> Iterator[_Event]:
        cores = len(os.sched_getaffinity(0))
        read_here = len(files) if cores < 2 else _count_to_read_here(sizes)
        for file in files[:read_here]:
            yield from self._read(file)
        if rest := files[read_here:]:
            from oopswatch.cli.logs.workers import in_parallel

            yield from in_parallel(self._read, rest, min(cores, len(rest)), _killed)

    def _read(self, file: File) -> Iterator[_Event]:
        """One file's events. This may run in a worker, so it neither prints nor changes `self`."""
        pending: list[_Event] = []
        logs = read_file(
            file,
            pending.append,
            on_read=lambda size: pending.append(_Progress(read_bytes=size)),
            with_records=self._saved is not None,
        )
        for log in logs:
            yield _Progress(logs=1)
            for events in self._parse(log):
                yield from (*pending, *events)
                pending.clear()
        yield from pending

    def _parse(self, log: Log) -> Iterator[Sequence[_Event]]:
        """Yield what each chunk of a log brings, even if that is nothing."""
        try:
            chunks = log.chunks
            if self._saved and log.is_named:
                start, is_list = self._saved.split(log)
                if is_list:
                    yield from ([finding] for finding in self._saved.read(start))
                    return
                chunks = chain([start], chunks)
            parser = kernel.Parser(log.name, written_by=log.written_by, **self._settings)
            for chunk in (order := kernel.LineOrder(chunks)):
                yield [Finding(order.renumbered(crash)) for crash in parser.feed(chunk)]
            yield [Finding(order.renumbered(crash)) for crash in parser.close()]
        except (SavedError, kernel.TooLargeError) as error:
            yield [Unread(log.name, str(error))]
        except Exception as error:
            yield [Unread(log.name, f"the parser failed, which is a bug in oopswatch: {error!r}")]


class UnreadFiles:
    """Names each failure as it comes, and keeps the skipped files for the end."""

    def __init__(self) -> None:
        self.failures: dict[str, str] = {}
        """The reason for each log that could not be read to its end, by the log's name."""
        self._skipped: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, unread: Unread) -> None:
        """Take note of a file."""
        if unread.is_skipped:
            self._skipped[unread.reason].append(unread.name)
        elif unread.name not in self.failures:
            self.failures[unread.name] = unread.reason
            complain(f"{unread.name}: {unread.reason}")

    def print_skipped(self) -> None:
        """Say how many files were skipped, and why."""
        for reason, names in self._skipped.items():
            sentence = f"Skipped {counted(len(names), 'file')} as {reason}: {listed(names)}"
            echo(printable(sentence), err=True)


def tally_of(
    paths: Sequence[str], settings: ParserArguments, saved: Saved, grouping: Grouping | None = None
) -> Tally:
    """The bugs in logs and lists. It ends the command if one cannot be read."""
    logs = Logs(paths, settings, saved)
    tally = Tally(logs.findings(), grouping)
    if logs.unread.failures:
        raise SystemExit(EXIT_BAD_INPUT)
    if not (logs.read_count or saved.with_titles):  # A folder of known bugs may well be empty.
        raise Refusal(logs.no_logs_message)
    return tally


def _count_to_read_here(sizes: Sequence[int | None]) -> int:
    """How many of the first files to read without workers. A pipe, which has no size, means all."""
    known = [size for size in sizes if size is not None]
    warm_up = bisect(list(accumulate(known)), WARM_UP_BYTES)
    rest = known[warm_up:]
    is_worth_workers = len(rest) > 1 and sum(rest) >= MIN_PARALLEL_BYTES
    return warm_up if is_worth_workers and None not in sizes else len(sizes)


def _killed(file: File) -> Unread:
    return Unread(file.path, "the process that was reading it was killed")
