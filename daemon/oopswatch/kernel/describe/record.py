"""From a crash's tokens to its record."""

from collections.abc import Iterator
from typing import Any

from oopswatch.kernel.crash import Crash, Trace
from oopswatch.kernel.describe import fields, titles
from oopswatch.kernel.describe.explain import explain
from oopswatch.kernel.describe.faults import fault_in
from oopswatch.kernel.describe.report import Report, excerpt
from oopswatch.kernel.describe.stacks import first_call_trace, stacks_in
from oopswatch.kernel.knowledge import Knowledge
from oopswatch.kernel.lex.dates import date_in
from oopswatch.kernel.limits import MAX_LINE_BYTES
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.untangle.assignment import Assignment

_PANICS = frozenset({shapes.PANIC, shapes.PANIC_END})


def describe(assignment: Assignment, knowledge: Knowledge, **known: Any) -> Crash:
    """Everything that a report says, with the `known` fields that come from outside it.

    If reading the report raises, the crash still has a title and its raw text.
    """
    try:
        return _describe(assignment, knowledge, known)
    except Exception as error:
        problem = f"oopswatch could not read this report ({type(error).__name__}); it is shown raw."
        text = "".join(f"{token.text}\n" for token in assignment.tokens)
        name = titles.fallback_name(assignment)
        return _outline(assignment, name, text, complete=False, problems=(problem,), **known)


def _outline(assignment: Assignment, name: titles.Name, text: str, **facts: Any) -> Crash:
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
        panicked=not _PANICS.isdisjoint([token.shape for token in tokens]),
        ambiguous=assignment.ambiguous,
        _excerpt=excerpt(assignment, name.title),
        **facts,
    )


def _describe(assignment: Assignment, knowledge: Knowledge, known: dict[str, Any]) -> Crash:
    report = Report(assignment)
    header = report.header
    stacks = stacks_in(report)
    main = first_call_trace(report, stacks)
    name = titles.name(report, stacks, knowledge)
    fault = fault_in(name.naming, name.words, report.tokens)
    who = {**fault.task, **fields.who(report)}
    arch = fields.architecture(report)
    registers = fields.registers(report)
    text = "\n".join([token.text for token in report.tokens]) + "\n"
    gaps = list(_gaps(assignment))
    return _outline(
        assignment,
        name,
        text,
        time=date_in(header.wrapper) if header.wrapper else None,
        device=fault.device,
        hardware_fault=fault.hardware_fault,
        per_machine=fault.per_machine,
        explanation=fault.explanation
        or explain(
            name.naming.kind,
            header.text,
            text,
            arch,
            registers.code,
            registers.kernel,
            who.get("tainted"),
        ),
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


def _gaps(assignment: Assignment) -> Iterator[str]:
    header = assignment.origin.header
    if header is None:
        yield "The beginning of the report is missing, or is of an unknown kind."
    elif header.shape is shapes.PANIC_END:
        yield "The beginning of the report is missing."
    elif header.kind == "panic" and (header.follows or header.follows_any):
        yield "The crash that caused this panic is not in the log."
    if assignment.truncated:
        yield "The report was cut: it is too long, or too many others were printed at once."
    elif not assignment.ended:
        yield "The report stops before its end."
    if max([token.end - token.line_offset for token in assignment.tokens]) > MAX_LINE_BYTES + 1:
        yield "A line was too long, and has lost its middle."
    if assignment.dropped_lines:
        yield "The kernel dropped messages in the middle of the report."


def _doubts(assignment: Assignment) -> Iterator[str]:
    if assignment.ambiguous:
        yield "Another CPU printed a stack at the same time, and some frames could be of either."
    if assignment.mixed_registers:
        yield "Another CPU printed registers at the same time, and some here could be its own."
