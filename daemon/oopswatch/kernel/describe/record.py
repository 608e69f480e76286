"""From a crash's tokens to its record."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from oopswatch.kernel.crash import Crash, Trace
from oopswatch.kernel.describe import fields, titles
from oopswatch.kernel.describe.explain import explain
from oopswatch.kernel.describe.faults import fault_in
from oopswatch.kernel.describe.report import Report, excerpt
from oopswatch.kernel.describe.stacks import Stack, first_call_trace, stacks_in
from oopswatch.kernel.knowledge import Knowledge
from oopswatch.kernel.lex.dates import date_in
from oopswatch.kernel.limits import MAX_LINE_BYTES
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import takes_crash_dump
from oopswatch.kernel.untangle.assignment import Assignment

_PANICS = frozenset({shapes.PANIC, shapes.PANIC_END})
_LAST_BEFORE_END_MARKER = frozenset(
    {shapes.MODULES, shapes.MODULE_NAMES, shapes.UNLOADED_MODULES, shapes.CODE, shapes.MEMORY}
    | {shapes.FAULT_CR2, shapes.LAST_IP}
)

_CRASH_DUMP = (
    "The report stops where a crash dump is taken, so the machine very likely went down with it."
)
_BORROWED_TITLE = "It has no stack, and is titled as another report from the same source line."


def describe(
    assignment: Assignment, knowledge: Knowledge, not_after: datetime | None = None, **known: Any
) -> Crash:
    """Everything that a report says, with the `known` fields that come from outside it.

    `not_after` is a time by which the log had been written: it gives a year to a date without one.
    If reading the report raises, the crash still has a title and its raw text.
    """
    try:
        return _describe(assignment, knowledge, not_after, known)
    except Exception as error:
        problem = f"oopswatch could not read this report ({type(error).__name__}); it is shown raw."
        text = "".join(f"{token.text}\n" for token in assignment.tokens)
        name = titles.fallback_name(assignment)
        return _outline(assignment, name, text, complete=False, problems=(problem,), **known)


def _outline(
    assignment: Assignment, name: titles.Name, text: str, is_dumped: bool = False, **facts: Any
) -> Crash:
    """The record with the fields that need no understanding of the report, and `facts`."""
    header, tokens, naming = assignment.header, assignment.tokens, name.naming
    numbers = {token.number for token in tokens}
    numbers.update([each.number for token in tokens if token.folded for each in token.folded])
    return Crash(
        boot_id=header.boot_id,
        host=header.host,
        title=name.title,
        kind=naming.kind,
        severity=naming.severity,
        function=name.function,
        keys=name.keys,
        uptime_s=header.uptime_s,
        report=text,
        lines=tuple(sorted(numbers)),
        panicked=is_dumped or not _PANICS.isdisjoint([token.shape for token in tokens]),
        ambiguous=assignment.ambiguous,
        _excerpt=excerpt(assignment, name.title),
        **facts,
    )


def _describe(
    assignment: Assignment, knowledge: Knowledge, not_after: datetime | None, known: dict[str, Any]
) -> Crash:
    report = Report(assignment)
    header = report.header
    stacks = stacks_in(report)
    main = first_call_trace(report, stacks)
    name = titles.name(report, stacks, knowledge)
    if name.problem and assignment.namesake:
        other = Report(assignment.namesake)
        borrowed = titles.name(other, stacks_in(other), knowledge)
        name = borrowed._replace(function=name.function, problem=_BORROWED_TITLE)
    fault = fault_in(name.naming, name.words, report.tokens)
    who = {**fault.task, **fields.who(report)}
    arch = fields.architecture(report)
    registers = fields.registers(report)
    text = "\n".join([token.text for token in report.tokens]) + "\n"
    is_dumped = not assignment.ended and _ends_in_crash_dump(report, main)
    gaps = list(_gaps(assignment, report, main, is_dumped))
    explanation = fault.explanation or explain(
        name.naming.kind,
        header.text,
        text,
        arch,
        registers.code,
        registers.kernel,
        who.get("tainted"),
    )
    remarks = (
        None if fault.explanation else name.naming.explanation,
        explanation,
        _CRASH_DUMP if is_dumped else None,
    )
    return _outline(
        assignment,
        name,
        text,
        is_dumped,
        time=date_in(header.wrapper, not_after) if header.wrapper else None,
        device=fault.device,
        hardware_fault=fault.hardware_fault,
        per_machine=fault.per_machine,
        explanation=" ".join(filter(None, remarks)) or None,
        cpu=int(who["cpu"]) if "cpu" in who else None,
        pid=int(who["pid"]) if "pid" in who else None,
        comm=who.get("comm"),
        kernel=who.get("kernel"),
        build=who.get("build"),
        arch=arch,
        tainted=who.get("tainted"),
        hardware=fields.hardware(report),
        modules=fields.modules(report),
        frames=tuple(main.frames) if main else (),
        traces=tuple(
            Trace(stack.label, tuple(stack.frames))
            for stack in stacks
            if stack is not main and stack.frames and stack.label
        ),
        registers=registers.kernel,
        user_registers=registers.user,
        code=registers.code,
        complete=not gaps,
        problems=(*gaps, *_doubts(assignment), *filter(None, [name.problem])),
        **known,
    )


def _ends_in_crash_dump(report: Report, main: Stack | None) -> bool:
    """Whether an oops lacks only its end marker because kdump, or a vendor's dumper, took over."""
    if not (report.origin.family.is_oops and main and shapes.BOTTOM in report.by_shape):
        return False
    if any(takes_crash_dump(frame.function) for frame in main.frames):
        return True
    has_kdump = "Kdump: loaded" in report.first_text(shapes.TASK)
    return has_kdump and report.tokens[-1].shape in _LAST_BEFORE_END_MARKER


def _gaps(
    assignment: Assignment, report: Report, main: Stack | None, is_dumped: bool
) -> Iterator[str]:
    header = assignment.origin.header
    if header is None:
        yield "The beginning of the report is missing, or is of an unknown kind."
    elif header.is_late or (report.has_preceding_dump and (header.follows or header.follows_any)):
        yield "The beginning of the report is missing."
    elif header.kind == "panic" and (header.follows or header.follows_any):
        yield "The crash that caused this panic is not in the log."
    if assignment.truncated:
        yield "The report was cut: it is too long, or too many others were printed at once."
    elif not (assignment.ended or is_dumped):
        yield from _missing_end(report, main)
    if max([token.end - token.line_offset for token in assignment.tokens]) > MAX_LINE_BYTES + 1:
        yield "A line was too long, and has lost its middle."
    if assignment.dropped_lines:
        yield "The kernel dropped messages in the middle of the report."


def _missing_end(report: Report, main: Stack | None) -> Iterator[str]:
    family, last = report.origin.family, report.tokens[-1].shape
    if family.is_oops and last in (shapes.FAULT_CR2, shapes.LAST_IP):
        yield "Only the end marker is missing. If kdump was set up, the machine went down here."
    # A stack of guesses has no bottom to tell its end by, and nothing need follow a panic's stack.
    elif not (family.is_panic and main and not any(frame.reliable for frame in main.frames)):
        yield "The report stops before its end."


def _doubts(assignment: Assignment) -> Iterator[str]:
    if assignment.ambiguous:
        yield "Another CPU printed a stack at the same time, and some frames could be of either."
    if assignment.mixed_registers:
        yield "Another CPU printed registers at the same time, and some here could be its own."
