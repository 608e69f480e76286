"""What one run of a guest amounts to: its checks, and an exit status for CI or `git bisect run`."""

import signal
from collections.abc import Iterator
from typing import NamedTuple

from oopswatch.cli.logs.junit import Check
from oopswatch.cli.logs.tally import Tally
from oopswatch.cli.terminal import EXIT_FAILED, KILLED_BY
from oopswatch.runner.loop import GuestRun, RunResult

EXIT_CANNOT_TELL = 125
"""Makes `git bisect run` skip the commit."""

_SHOWN_LINE_LENGTH = 200
_NO_BOOT = (
    "Neither a boot banner nor a crash was seen, so a crash could have gone unseen.\n"
    "Put console= (such as console=ttyS0) on the kernel's command line, and take quiet off it; "
    "or give --allow-quiet."
)


class Judgement(NamedTuple):
    """An exit status, and a sentence that explains it if the checks do not."""

    status: int
    reason: str | None = None


def checks_of(job: GuestRun, outcome: RunResult) -> Iterator[Check]:
    """Whether the command ended well, showed a boot, and showed each expected line."""
    yield Check("command", _command_problem(outcome))
    if not (outcome.saw_boot or outcome.findings):
        hint = "" if outcome.last_lines else "\nIt printed nothing. For QEMU, add -nographic."
        yield Check("kernel output", _NO_BOOT + hint, "failure" if job.needs_boot else "skipped")
    for pattern in job.expected:
        problem = f"The console never showed: {pattern.pattern}"
        is_missing = pattern in outcome.missing
        yield Check(f"expect {pattern.pattern}", problem if is_missing else None, "failure")


def judge_for_ci(job: GuestRun, outcome: RunResult, *, fail_on_is_met: bool) -> Judgement:
    """The exit status of a plain run. QEMU exits with 0 when stopped, so its own comes last."""
    if fail_on_is_met:
        return Judgement(EXIT_FAILED)
    if outcome.interrupted_by:
        return Judgement(KILLED_BY + outcome.interrupted_by)
    if (
        outcome.missing
        or outcome.stopped_for
        or (_is_unproven(job, outcome) and not outcome.status)
    ):
        return Judgement(EXIT_FAILED)
    return Judgement(outcome.status if outcome.status >= 0 else KILLED_BY - outcome.status)


def judge_for_bisect(job: GuestRun, outcome: RunResult, wanted: Tally) -> Judgement:
    """The exit status under `--only`. Any doubt skips the commit: a wrong answer blames another."""
    for crash, *_ in outcome.findings:
        if wanted.find(crash):
            return Judgement(EXIT_FAILED, f"Bad: the bug showed, as {crash.title}")
    if outcome.interrupted_by:
        return Judgement(KILLED_BY + outcome.interrupted_by)
    if doubt := next(_doubts(job, outcome), None):
        return Judgement(EXIT_CANNOT_TELL, f"Cannot tell: {doubt}")
    return Judgement(0, "Good: the bug did not show.")


def _doubts(job: GuestRun, outcome: RunResult) -> Iterator[str]:
    """The reasons to think that the run did not get as far as the bug."""
    for crash, *_ in outcome.findings:
        if crash.panicked:
            yield f"the kernel died of another crash, {crash.title}"
        if not (crash.complete or crash.frames):
            yield f"a report has no stack, and may be the bug's: {crash.title}"
    if outcome.stopped_for == "timeout":
        yield "the run timed out."
    if _is_unproven(job, outcome):
        yield "the command did not boot a kernel, or its console is not shown."
    if outcome.status:
        yield "the command failed."
    if outcome.missing:
        yield "the run ended before each --expect was met."


def _is_unproven(job: GuestRun, outcome: RunResult) -> bool:
    """Whether nothing shows that a crash would have been seen. `quiet` hides a WARN's lines."""
    return job.needs_boot and not (outcome.saw_boot or outcome.findings)


def _command_problem(outcome: RunResult) -> str | None:
    if outcome.interrupted_by:
        return f"The command was stopped on {outcome.interrupted_by.name}."
    if outcome.stopped_for == "timeout":
        lines = "".join(f"\n  | {line[:_SHOWN_LINE_LENGTH]}" for line in outcome.last_lines)
        return "The command timed out, and was stopped." + (lines and f"\nIts last lines:{lines}")
    if outcome.stopped_for or not outcome.status:
        return None
    if outcome.status < 0:
        return f"The command was killed: {signal.strsignal(-outcome.status)}."
    return f"The command exited with status {outcome.status}."
