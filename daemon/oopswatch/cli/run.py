"""`oopswatch run`: one command, watched to its end."""

import json
import signal
from collections.abc import Sequence
from pathlib import Path

import click

from oopswatch.cli.annotate import annotator, modules_option, vmlinux_option
from oopswatch.cli.junit import junit_xml
from oopswatch.cli.render import render_crash
from oopswatch.cli.terminal import EXIT_FAIL_ON, Refusal, counted, echo, printable
from oopswatch.cli.verdict import Verdict, fail_on_option, known_option
from oopswatch.kernel import Crash, Severity
from oopswatch.runner import Finding, Findings, Outcome, watch_command

_KILLED_BY = 128  # Plus the signal's number, as shells report it.
_OUTPUT_FILE = click.Path(path_type=Path, readable=False)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@fail_on_option
@known_option
@click.option("--stop-on-crash", is_flag=True, help="End the command at a new crash or any panic.")
@click.option("--junit", metavar="FILE", type=_OUTPUT_FILE, help="Write the result as JUnit XML.")
@click.option(
    "--json", "records", metavar="FILE", type=_OUTPUT_FILE, help="Write one crash record a line."
)
@click.option("--report", is_flag=True, help="Add each report in the kernel's own words.")
@vmlinux_option
@modules_option
def run(
    *,
    command: Sequence[str],
    fail_on: Severity | None,
    known_files: Sequence[Path],
    stop_on_crash: bool,
    junit: Path | None,
    records: Path | None,
    report: bool,
    vmlinux: str | None,
    modules: Sequence[str],
) -> None:
    """Run a guest, and print its crashes at the end.

    The command's output and the keyboard are passed through, and the crashes follow on standard
    error. The exit status is 1 if --fail-on is met, and otherwise the command's own.

    \b
      oopswatch run --fail-on warning -- qemu-system-x86_64 -nographic ...
    """
    verdict, annotate = Verdict(fail_on, known_files), annotator(vmlinux, modules)
    for path in filter(None, (junit, records)):
        _write(path, "")  # A path that is wrong should not cost a whole run.
    outcome, findings = _watch(command, verdict, stop_on_crash)
    findings = [Finding(annotate(crash), times) for crash, times in findings]
    for finding in findings:
        verdict.count(*finding)
    try:
        if junit:
            _write(junit, junit_xml(findings, verdict, _trouble(outcome), outcome.duration_s))
        if records:
            _write(records, "".join(f"{json.dumps(each.crash.to_dict())}\n" for each in findings))
    finally:
        _print_result(Path(command[0]).name, findings, verdict, outcome, with_report=report)
    raise SystemExit(EXIT_FAIL_ON if verdict.fails else _exit_status(outcome))


def _watch(
    command: Sequence[str], verdict: Verdict, stop_on_crash: bool
) -> tuple[Outcome, list[Finding]]:
    findings = Findings()

    def on_crash(crash: Crash) -> bool:
        findings.add(crash)
        # Even a known panic leaves nothing to wait for.
        return stop_on_crash and (verdict.objects_to(crash) or crash.panicked)

    try:
        return watch_command(command, on_crash), findings.close()
    except OSError as error:
        raise Refusal(f"cannot run {command[0]}: {error.strerror}") from error


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from error


def _print_result(
    name: str, findings: Sequence[Finding], verdict: Verdict, outcome: Outcome, *, with_report: bool
) -> None:
    if not outcome.ends_in_newline:
        echo("", err=True)
    for crash, times in findings:
        text = render_crash(crash, with_report=with_report, known=verdict.is_known(crash))
        more = f"\n  And {counted(times - 1, 'more crash', 'more crashes')} with this title.\n"
        echo(f"\n{text}{more if times > 1 else ''}".removesuffix("\n"), err=True)
    notes = [
        "" if findings else None,
        "The command was stopped at a crash." if outcome.stopped_at_crash else _trouble(outcome),
        None if outcome.console_bytes else "It printed nothing. For QEMU, add -nographic.",
        verdict.summary(f"from {printable(name)}"),
    ]
    echo("\n".join(note for note in notes if note is not None), err=True)


def _trouble(outcome: Outcome) -> str | None:
    """What went wrong with the command itself."""
    if outcome.interrupted_by:
        return f"The command was stopped on {outcome.interrupted_by.name}."
    if outcome.stopped_at_crash or not outcome.status:
        return None
    if outcome.status < 0:
        return f"The command was killed: {signal.strsignal(-outcome.status)}."
    return f"The command exited with status {outcome.status}."


def _exit_status(outcome: Outcome) -> int:
    """QEMU exits with 0 when it is told to stop, but an interrupted job has not passed."""
    if outcome.interrupted_by:
        return _KILLED_BY + outcome.interrupted_by
    return outcome.status if outcome.status >= 0 else _KILLED_BY - outcome.status
