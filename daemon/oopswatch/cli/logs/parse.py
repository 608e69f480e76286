"""`oopswatch parse`: the crashes in saved logs."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from oopswatch.cli.logs.junit import Check, JUnit, junit_option, unfinished_xml
from oopswatch.cli.logs.known import known_bugs, known_option
from oopswatch.cli.logs.reading import Logs
from oopswatch.cli.logs.tally import TalliedBug, Tally
from oopswatch.cli.logs.verdict import Verdict, fail_on_option
from oopswatch.cli.options import (
    LOG_PATH,
    ParserArguments,
    format_option,
    modules_option,
    parser_options,
    vmlinux_option,
)
from oopswatch.cli.render import render_crash
from oopswatch.cli.source_lines import annotator
from oopswatch.cli.terminal import (
    EXIT_BAD_INPUT,
    EXIT_FAILED,
    Refusal,
    complain,
    echo,
    write_output,
)
from oopswatch.kernel import Crash, Severity
from oopswatch.runner.findings import Finding
from oopswatch.text import counted


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=LOG_PATH)
@format_option
@click.option("--report", is_flag=True, help="In text, add the report in the kernel's own words.")
@click.option("--summary", is_flag=True, help="Print a line for each bug, with its count, instead.")
@fail_on_option
@known_option
@junit_option
@vmlinux_option
@modules_option
@parser_options
def parse(
    *,
    paths: Sequence[str],
    output_format: str,
    report: bool,
    summary: bool,
    fail_on: Severity | None,
    known_paths: Sequence[str],
    junit: Path | None,
    vmlinux: str | None,
    modules: Sequence[str],
    settings: ParserArguments,
) -> None:
    """Print the crashes in saved logs.

    FILE is a log, plain or compressed (.gz, .xz, .zst, .bz2), a folder, tar or zip archive of logs,
    or - for standard input. Binaries in a folder or an archive are skipped. If a log cannot be
    read, the others still are, and the exit status is 2.
    """
    if report and summary:
        raise click.UsageError("--report does not go with --summary, which prints no crashes.")
    began = time.monotonic()
    verdict = Verdict(fail_on, known_bugs(known_paths, settings))
    annotate = annotator(vmlinux, modules)
    if junit:
        _check_is_no_log(junit)
        write_output(junit, unfinished_xml())
    logs, cases, bugs, new = Logs(paths, settings), JUnit(verdict), Tally(), set[TalliedBug]()
    for finding in logs.findings(is_printing=not summary):
        crash = annotate(finding.crash)
        verdict.count(crash)
        if junit:
            cases.add(Finding(crash))
        if not summary:
            _print_crash(crash, verdict, output_format, with_report=report)
            continue
        bug = bugs.add(Finding(crash))
        if not verdict.is_known(crash):
            new.add(bug)
    _print_summary(bugs, new, output_format)
    problems = [f"{name}: {reason}" for name, reason in logs.unread.failures.items()]
    if fail_on and not (logs.read_count or problems):
        problems.append(logs.no_logs_message)
        complain(logs.no_logs_message)
    _print_totals(logs, verdict, output_format, has_failed=bool(problems))
    if junit:
        xml = cases.xml([Check("logs", "\n".join(problems))], time.monotonic() - began)
        write_output(junit, xml)
    if problems or verdict.fails:
        raise SystemExit(EXIT_BAD_INPUT if problems else EXIT_FAILED)


def _check_is_no_log(junit: Path) -> None:
    """`parse --junit *.log` would otherwise erase the first log, and pass without its crashes."""
    with suppress(OSError):  # Writing it will say what is wrong.
        if junit.is_file() and junit.suffix != ".xml":
            with junit.open("rb") as file:
                if file.read(len(b"<?xml")) not in (b"", b"<?xml"):
                    raise Refusal(f"--junit would overwrite {junit}, which is not XML")


def _print_crash(crash: Crash, verdict: Verdict, output_format: str, *, with_report: bool) -> None:
    if output_format == "json":
        click.echo(verdict.json_line(Finding(crash)))
    else:
        echo(render_crash(crash, with_report=with_report, known=verdict.is_known(crash)))


def _print_summary(bugs: Tally, new: set[TalliedBug], output_format: str) -> None:
    for bug in bugs:
        known = {"known": bug not in new}
        if output_format == "json":
            echo(json.dumps(bug.to_dict() | known))
        else:
            echo(bug.to_line(f"{bug.count:7,}", known))


def _print_totals(logs: Logs, verdict: Verdict, output_format: str, *, has_failed: bool) -> None:
    if output_format == "json":
        for note in verdict.panic_notes():
            echo(note, err=True)
    elif logs.read_count or not has_failed:
        echo(verdict.summary(f"in {counted(logs.read_count, 'log')}"), err=True)
        if logs.unread.failures:
            failed = counted(len(logs.unread.failures), "log")
            echo(f"{failed} could not be read to the end.", err=True)
