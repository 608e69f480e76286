"""`oopswatch parse`: the crashes in saved logs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

import click

from oopswatch import kernel
from oopswatch.cli.annotate import annotator, modules_option, vmlinux_option
from oopswatch.cli.logfiles import find_logs, read_log, size_on_disk
from oopswatch.cli.options import format_option
from oopswatch.cli.progress import ProgressBar
from oopswatch.cli.render import render_crash
from oopswatch.cli.terminal import EXIT_BAD_INPUT, EXIT_FAIL_ON, complain, counted, echo
from oopswatch.cli.verdict import Verdict, fail_on_option, known_option
from oopswatch.kernel import Crash, Severity


@click.command()
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(readable=False)
)
@format_option
@click.option("--report", is_flag=True, help="In text, add the report in the kernel's own words.")
@fail_on_option
@known_option
@vmlinux_option
@modules_option
def parse(
    *,
    files: Sequence[str],
    output_format: str,
    report: bool,
    fail_on: Severity | None,
    known_files: Sequence[Path],
    vmlinux: str | None,
    modules: Sequence[str],
) -> None:
    """Print the crashes in saved logs.

    FILE is a log, plain or compressed (.gz, .xz, .zst, .bz2), a folder of logs, or - for standard
    input. If one cannot be read, the others still are, and the exit status is 2.
    """
    verdict, annotate = Verdict(fail_on, known_files), annotator(vmlinux, modules)
    logs = _Logs(files)
    with closing(logs.progress):
        for crash in map(annotate, logs.crashes()):
            verdict.count(crash)
            with logs.progress.hidden():
                if output_format == "json":
                    click.echo(json.dumps(crash.to_dict()))
                else:
                    echo(render_crash(crash, with_report=report, known=verdict.is_known(crash)))
    if output_format == "text" and (logs.read_count or not logs.unreadable):
        echo(verdict.summary(f"in {counted(logs.read_count, 'log')}"), err=True)
        if logs.unreadable:
            echo(f"{counted(len(logs.unreadable), 'log')} could not be read to the end.", err=True)
    if logs.unreadable:
        raise SystemExit(EXIT_BAD_INPUT)
    if verdict.fails:
        raise SystemExit(EXIT_FAIL_ON)


class _Logs:
    """The logs of one run, and how reading them went."""

    def __init__(self, files: Sequence[str]) -> None:
        self.unreadable: set[str] = set()
        self.read_count = 0
        self._names = list(find_logs(files, self._give_up))
        sizes = [size_on_disk(name) for name in self._names]
        self.progress = ProgressBar(None if None in sizes else sum(filter(None, sizes)))

    def crashes(self) -> Iterator[Crash]:
        for name in self._names:
            chunks = read_log(name, self._give_up_while_reading, self.progress.advance)
            first = next(chunks, b"")
            self.read_count += bool(first) or name not in self.unreadable
            yield from kernel.parse(chain([first], chunks), source=name)

    def _give_up(self, name: str, reason: str) -> None:
        self.unreadable.add(name)
        complain(f"{name}: {reason}")

    def _give_up_while_reading(self, name: str, reason: str) -> None:
        with self.progress.hidden():
            self._give_up(name, reason)
