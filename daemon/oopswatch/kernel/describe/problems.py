"""What is missing from a report, and what in it is uncertain."""

from collections.abc import Iterator

from oopswatch.kernel.describe.report import Report
from oopswatch.kernel.describe.stacks import Stack
from oopswatch.kernel.events.doubts import Doubt
from oopswatch.kernel.limits import MAX_LINE_BYTES
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import starts_cpu, takes_crash_dump
from oopswatch.kernel.linux.schema import Oops, Panic, StackStart
from oopswatch.kernel.untangle.assignment import Assignment

_X86_LAST_LINES = frozenset({shapes.FAULT_CR2, shapes.LAST_IP})
_LAST_LINES = _X86_LAST_LINES | {
    *(shapes.MODULES, shapes.MODULE_NAMES, shapes.UNLOADED_MODULES, shapes.CODE, shapes.MEMORY)
}
"""What an oops prints just before kdump would start. Its end marker comes after that."""

_MAX_UNDECODABLE_LINES = 2


def ends_in_crash_dump(assignment: Assignment, report: Report, main: Stack | None) -> bool:
    """Whether an oops lacks only its end marker because kdump, or a vendor's dumper, took over."""
    if assignment.ended or not (
        isinstance(report.origin.family, Oops) and main and main.has_bottom
    ):
        return False
    if any(takes_crash_dump(frame.function) for frame in main.frames):
        return True
    has_kdump = "Kdump: loaded" in report.first_text(shapes.TASK)
    return has_kdump and report.tokens[-1].shape in _LAST_LINES


def gaps(assignment: Assignment, report: Report, main: Stack | None) -> Iterator[Doubt]:
    """A code for each part of the report that is not in the log."""
    header = assignment.origin.header
    if header is None:
        yield Doubt.NO_HEADER
    elif header.is_late:
        yield Doubt.NO_BEGINNING
    elif header.shape is shapes.PANIC and (header.follows or header.follows_any):
        yield Doubt.NO_BEGINNING if report.has_preceding_dump else Doubt.NO_CAUSE
    if assignment.truncated:
        yield Doubt.TOO_LONG
    elif not (assignment.ended or ends_in_crash_dump(assignment, report, main)):
        yield from _missing_end(report, main)
    if max([token.end - token.line_offset for token in assignment.tokens]) > MAX_LINE_BYTES + 1:
        yield Doubt.LONG_LINE
    if assignment.dropped_lines:
        yield Doubt.DROPPED_LINES


def doubts(assignment: Assignment) -> Iterator[Doubt]:
    """A code for each reason to distrust what the report does hold."""
    if assignment.ambiguous:
        yield Doubt.MIXED_FRAMES
    if assignment.mixed_registers:
        yield Doubt.MIXED_REGISTERS
    if assignment.mixed_tasks:
        yield Doubt.MIXED_TASKS
    if not assignment.ended and (
        sum("\ufffd" in token.raw for token in assignment.nearby) > _MAX_UNDECODABLE_LINES
    ):
        yield Doubt.UNDECODABLE


def _missing_end(report: Report, main: Stack | None) -> Iterator[Doubt]:
    family = report.origin.family
    # A stack of guesses has no bottom to tell its end by, and nothing need follow a panic's stack.
    if isinstance(family, Panic) and main and not any(frame.reliable for frame in main.frames):
        return
    if (
        family.stack_start is StackStart.DUMP_STACK
        and main
        and main.frames
        and starts_cpu(main.frames[-1].function)
    ):
        return
    if isinstance(family, Oops) and report.tokens[-1].shape in _X86_LAST_LINES:
        yield Doubt.NO_END_MARKER
    else:
        yield Doubt.NO_END
