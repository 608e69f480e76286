"""`oopswatch parse`: the crashes in saved logs."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import click

from oopswatch import kernel
from oopswatch.cli.logfiles import find_logs, read_log, size_on_disk
from oopswatch.cli.options import format_option
from oopswatch.cli.progress import ProgressBar
from oopswatch.cli.render import print_crash
from oopswatch.cli.terminal import EXIT_BAD_INPUT, EXIT_FAIL_ON, complain, counted, echo
from oopswatch.kernel import SEVERITIES, Crash, Severity


def _print_json(crash: Crash) -> None:
    click.echo(json.dumps(crash.to_dict()))


def _print_report(crash: Crash) -> None:
    print_crash(crash, with_report=True)


@click.command()
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(readable=False)
)
@format_option
@click.option("--report", is_flag=True, help="In text, add the report in the kernel's own words.")
@click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES),
    help="Exit with 1 if a crash is at least this severe.",
)
def parse(files: Sequence[str], output_format: str, report: bool, fail_on: Severity | None) -> None:
    """Print the crashes in saved logs.

    FILE is a log, plain or compressed (.gz, .xz, .zst, .bz2), a folder of logs, or - for standard
    input. If one cannot be read, the others still are, and the exit status is 2.
    """
    logs = _Logs(files)
    show: Callable[[Crash], None] = _print_report if report else print_crash
    if output_format == "json":
        show = _print_json
    severities: Counter[Severity] = Counter()
    with closing(logs.progress):
        for crash in logs.crashes():
            severities[crash.severity] += 1
            with logs.progress.hidden():
                show(crash)
    if output_format == "text" and (logs.read_count or not logs.unreadable):
        echo(_summary(severities, logs.read_count), err=True)
    if logs.unreadable:
        raise SystemExit(EXIT_BAD_INPUT)
    if fail_on and any(severities[each] for each in SEVERITIES[SEVERITIES.index(fail_on) :]):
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
            yield from kernel.parse(chunks, source=name)
            self.read_count += name not in self.unreadable

    def _give_up(self, name: str, reason: str) -> None:
        self.unreadable.add(name)
        complain(f"{name}: {reason}")

    def _give_up_while_reading(self, name: str, reason: str) -> None:
        with self.progress.hidden():
            self._give_up(name, reason)


def _summary(severities: Counter[Severity], log_count: int) -> str:
    logs = counted(log_count, "log")
    if not severities:
        return f"No crashes in {logs}."
    split = ", ".join(
        counted(severities[each], each) for each in reversed(SEVERITIES) if severities[each]
    )
    return f"{counted(severities.total(), 'crash', 'crashes')} in {logs}: {split}."
