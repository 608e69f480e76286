"""What is missing from a report, and what in it is uncertain."""

from collections.abc import Iterator

from oopswatch.kernel.describe.report import Report
from oopswatch.kernel.describe.stacks import Stack
from oopswatch.kernel.limits import MAX_LINE_BYTES
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import takes_crash_dump
from oopswatch.kernel.untangle.assignment import Assignment

_X86_LAST_LINES = frozenset({shapes.FAULT_CR2, shapes.LAST_IP})
_LAST_LINES = _X86_LAST_LINES | {
    *(shapes.MODULES, shapes.MODULE_NAMES, shapes.UNLOADED_MODULES, shapes.CODE, shapes.MEMORY)
}
"""What an oops prints just before kdump would start. Its end marker comes after that."""

_MAX_UNDECODABLE_LINES = 2


def ends_in_crash_dump(assignment: Assignment, report: Report, main: Stack | None) -> bool:
    """Whether an oops lacks only its end marker because kdump, or a vendor's dumper, took over."""
    if assignment.ended or not (report.origin.family.is_oops and main and main.has_bottom):
        return False
    if any(takes_crash_dump(frame.function) for frame in main.frames):
        return True
    has_kdump = "Kdump: loaded" in report.first_text(shapes.TASK)
    return has_kdump and report.tokens[-1].shape in _LAST_LINES


def gaps(assignment: Assignment, report: Report, main: Stack | None) -> Iterator[str]:
    """A sentence for each part of the report that is not in the log."""
    header = assignment.origin.header
    if header is None:
        yield "The beginning of the report is missing, or is of an unknown kind."
    elif header.is_late:
        yield "The beginning of the report is missing."
    elif header.shape is shapes.PANIC and (header.follows or header.follows_any):
        yield (
            "The beginning of the report is missing."
            if report.has_preceding_dump
            else "The crash that caused this panic is not in the log."
        )
    if assignment.truncated:
        yield "The report was cut: it is too long, or too many others were printed at once."
    elif not (assignment.ended or ends_in_crash_dump(assignment, report, main)):
        yield from _missing_end(report, main)
    if max([token.end - token.line_offset for token in assignment.tokens]) > MAX_LINE_BYTES + 1:
        yield "A line was too long, and has lost its middle."
    if assignment.dropped_lines:
        yield "The kernel dropped messages in the middle of the report."


def doubts(assignment: Assignment) -> Iterator[str]:
    """A sentence for each reason to distrust what the report does hold."""
    if assignment.ambiguous:
        yield "Another CPU printed a stack at the same time, and some frames could be of either."
    if assignment.mixed_registers:
        yield "Another CPU printed registers at the same time, and some here could be its own."
    if assignment.mixed_tasks:
        yield "Another CPU printed the same crash at once, and the task and CPU could be its own."
    if not assignment.ended and (
        sum("\ufffd" in token.raw for token in assignment.nearby) > _MAX_UNDECODABLE_LINES
    ):
        yield "The console's text is damaged, so names may be misspelt and frames missing."


def _missing_end(report: Report, main: Stack | None) -> Iterator[str]:
    family = report.origin.family
    # A stack of guesses has no bottom to tell its end by, and nothing need follow a panic's stack.
    if family.is_panic and main and not any(frame.reliable for frame in main.frames):
        return
    if family.is_oops and report.tokens[-1].shape in _X86_LAST_LINES:
        yield "Only the end marker is missing. If kdump was set up, the machine went down here."
    else:
        yield "The report stops before its end."
