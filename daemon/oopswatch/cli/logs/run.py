"""`oopswatch run`: one command, watched to its end."""

import re
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from oopswatch.cli.logs.exit_status import (
    EXIT_CANNOT_TELL,
    Judgement,
    checks_of,
    judge_for_bisect,
    judge_for_ci,
)
from oopswatch.cli.logs.junit import Check, JUnit, junit_option, unfinished_xml
from oopswatch.cli.logs.known import known_bugs, known_option, wanted_bug
from oopswatch.cli.logs.tally import Tally
from oopswatch.cli.logs.verdict import Verdict, fail_on_option
from oopswatch.cli.options import (
    PATH,
    ParserArguments,
    duration,
    modules_option,
    parsed_by,
    parser_options,
    vmlinux_option,
)
from oopswatch.cli.render import render_crash
from oopswatch.cli.source_lines import annotator
from oopswatch.cli.terminal import Refusal, complain, echo, write_output
from oopswatch.kernel import Crash, LiveParser, Severity
from oopswatch.runner.findings import Finding, Findings
from oopswatch.runner.loop import GuestRun, RunResult, run_job
from oopswatch.text import counted, printable


class _Result(NamedTuple):
    """What all the runs of a job came to."""

    findings: list[Finding]
    """Of all the runs."""
    outcome: RunResult
    """Of the run that decided."""
    judgement: Judgement
    runs: int
    duration_s: float


class _KeptLog:
    """The file of `--log`. A full disk ends the file, and not the run."""

    def __init__(self, path: Path | None) -> None:
        self._file = path.open("ab", buffering=0) if path else None

    def write(self, data: bytes) -> None:
        try:
            while self._file and data:
                data = data[self._file.write(data) :]
        except OSError as error:
            complain(f"cannot write the log: {error.strerror}")
            self.close()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def _patterns(texts: Sequence[str]) -> list[re.Pattern[str]]:
    if "" in texts:
        raise ValueError("an empty pattern would match any line")
    try:
        return [re.compile(text) for text in dict.fromkeys(texts)]
    except re.error as error:
        raise ValueError(f"{error.pattern!r} is no regular expression: {error}") from error


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@fail_on_option
@known_option
@click.option(
    "--expect",
    "expected",
    metavar="REGEX",
    multiple=True,
    callback=parsed_by(_patterns),
    help="Fail unless a line of the console matches. Can be repeated.",
)
@click.option(
    "--timeout",
    "timeout_s",
    metavar="DURATION",
    callback=duration,
    help="Stop the command and fail after this long, such as 90s or 10m.",
)
@click.option(
    "--stop-on-crash", is_flag=True, help="End the command, and fail, at a new crash or any panic."
)
@click.option(
    "--allow-quiet",
    is_flag=True,
    help="Let --fail-on or --only pass a run that showed no boot banner.",
)
@click.option(
    "--only",
    metavar="TITLE|FILE",
    help="For git bisect run: exit with 1 if this bug shows, 0 if not, and 125 if in doubt.",
)
@click.option(
    "--repeat",
    metavar="N",
    type=click.IntRange(1),
    default=1,
    help="Run up to N times, until a run fails or the bug of --only shows.",
)
@junit_option
@click.option("--json", "records", metavar="FILE", type=PATH, help="Write one crash record a line.")
@click.option("--log", metavar="FILE", type=PATH, help="Keep all that the command prints.")
@click.option("--report", is_flag=True, help="Add each report in the kernel's own words.")
@vmlinux_option
@modules_option
@parser_options
def run(
    *,
    command: Sequence[str],
    fail_on: Severity | None,
    known_paths: Sequence[str],
    expected: Sequence[re.Pattern[str]],
    timeout_s: float | None,
    stop_on_crash: bool,
    allow_quiet: bool,
    only: str | None,
    repeat: int,
    junit: Path | None,
    records: Path | None,
    log: Path | None,
    report: bool,
    vmlinux: str | None,
    modules: Sequence[str],
    settings: ParserArguments,
) -> None:
    """Run a guest, and print its crashes at the end.

    The command's output and the keyboard are passed through, and the crashes follow on standard
    error. The exit status is 1 if --fail-on is met or saw no boot, an --expect is not met, or the
    command was stopped. Otherwise it is the command's own.

    \b
      oopswatch run --fail-on warning --expect 'tests done' --timeout 10m -- \\
          qemu-system-x86_64 -nographic -append console=ttyS0 ...
    """
    wanted = None if only is None else wanted_bug(only, settings)
    if wanted and fail_on:
        complain("--fail-on has no effect: with --only, no other bug fails the run")
    known = known_bugs(known_paths, settings)
    verdict, annotate = Verdict(fail_on, known, wanted), annotator(vmlinux, modules)
    for path, text in ((junit, unfinished_xml()), (records, ""), (log, "")):
        if path:  # One that is wrong should not cost a whole run.
            write_output(path, text)

    def stops_at(crash: Crash) -> bool:
        # Even a known panic leaves nothing to wait for.
        return bool(stop_on_crash or wanted) and (verdict.is_new(crash) or crash.panicked)

    needs_boot = bool(fail_on or wanted) and not allow_quiet
    kept = _KeptLog(log)
    new_parser = partial(LiveParser, **settings)
    job = GuestRun(command, new_parser, stops_at, expected, timeout_s, needs_boot, kept.write)
    with closing(kept):
        result = _repeat(job, repeat, verdict, wanted)
    findings = [Finding(annotate(crash), times) for crash, times, _ in result.findings]
    checks = list(checks_of(job, result.outcome))
    try:
        if junit:
            write_output(junit, JUnit(verdict, findings).xml(checks, result.duration_s))
        if records:
            lines = (f"{verdict.json_line(finding)}\n" for finding in findings)
            write_output(records, "".join(lines))
    finally:
        _print_crashes(findings, verdict, with_report=report)
        _print_notes(Path(command[0]).name, verdict, checks, result)
    raise SystemExit(result.judgement.status)


def _repeat(job: GuestRun, times: int, verdict: Verdict, wanted: Tally | None) -> _Result:
    """Run the job until it fails. The last run that did not pass decides, or else the last run.

    When bisecting, a run that cannot tell does not end the series: a later one may show the bug.
    """
    findings, duration_s = Findings(), 0.0
    not_passed: tuple[RunResult, Judgement] | None = None
    for runs in range(1, times + 1):
        if times > 1:
            echo(f"Run {runs:,} of {times:,}.", err=True)
        outcome = _run_once(job, is_bisecting=wanted is not None)
        duration_s += outcome.duration_s
        for finding in outcome.findings:
            findings.add_final(finding)
            verdict.count(finding.crash, finding.times)
        if wanted:
            judgement = judge_for_bisect(job, outcome, wanted)
        else:
            judgement = judge_for_ci(job, outcome, fail_on_is_met=verdict.fails)
        if judgement.status:
            not_passed = (outcome, judgement)
        if judgement.status and not (wanted and judgement.status == EXIT_CANNOT_TELL):
            break
    outcome, judgement = not_passed or (outcome, judgement)
    return _Result(findings.close(), outcome, judgement, runs, duration_s)


def _run_once(job: GuestRun, *, is_bisecting: bool) -> RunResult:
    try:
        outcome = run_job(job)
    except OSError as error:
        refusal = Refusal(f"cannot run {job.command[0]}: {error.strerror}")
        if is_bisecting:  # git would take status 2 for a bad commit.
            refusal.show()
            raise SystemExit(EXIT_CANNOT_TELL) from error
        raise refusal from error
    if not outcome.ends_in_newline:
        echo("", err=True)
    return outcome


def _print_crashes(findings: Sequence[Finding], verdict: Verdict, *, with_report: bool) -> None:
    for crash, times, _ in findings:
        text = render_crash(crash, with_report=with_report, known=verdict.is_known(crash))
        more = f"\n  And {counted(times - 1, 'more crash', 'more crashes')} with this title.\n"
        echo(f"\n{text}{more if times > 1 else ''}".removesuffix("\n"), err=True)
    if findings:
        echo("", err=True)


def _print_notes(name: str, verdict: Verdict, checks: Sequence[Check], result: _Result) -> None:
    runs = f" in {result.runs:,} runs" if result.runs > 1 else ""
    is_unproven = not result.findings and any(
        (check.name, check.result) == ("kernel output", "failure") for check in checks
    )
    notes = [
        "The command was stopped at a crash." if result.outcome.stopped_for == "crash" else None,
        *(check.problem for check in checks),
        None if is_unproven else verdict.summary(f"from {name}{runs}"),
        result.judgement.reason,
    ]
    echo(printable("\n".join(filter(None, notes)), keep="\n\t"), err=True)
