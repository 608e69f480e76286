"""From a crash's tokens to its record."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from oopswatch.kernel.describe import fields, problems, titles
from oopswatch.kernel.describe.damage import repaired
from oopswatch.kernel.describe.explain import explain
from oopswatch.kernel.describe.fault_site import fault_site
from oopswatch.kernel.describe.faults import fault_in
from oopswatch.kernel.describe.message import message_in, source_line_in
from oopswatch.kernel.describe.report import Report, excerpt
from oopswatch.kernel.describe.source_file import locate
from oopswatch.kernel.describe.stacks import Stack, first_call_trace, stacks_in
from oopswatch.kernel.describe.suspects import driver_suspect, suspects_of
from oopswatch.kernel.events.crash import Crash, Trace, with_problems
from oopswatch.kernel.events.doubts import Doubt, Problem
from oopswatch.kernel.lex.dates import date_in
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.setup.tables import KernelTables
from oopswatch.kernel.untangle.assignment import Assignment

_CRASH_DUMP = (
    "The report stops where a crash dump is taken, so the machine very likely went down with it."
)


def describe(
    assignment: Assignment, tables: KernelTables, not_after: datetime | None = None, **known: Any
) -> Crash:
    """Everything that a report says, with the `known` fields that come from outside it.

    `not_after` is a time by which the log had been written: it gives a year to a date without one.
    If reading the report raises, the crash still has a title and its raw text.
    """
    try:
        crash = repaired(
            assignment,
            tables.kernel_map,
            lambda each: _describe(each, tables, not_after, known),
        )
        if not crash.function and (crash.per_machine or crash.severity == "notice"):
            return crash
        suspects = suspects_of(crash, assignment.header.details.symbol, tables.kernel_map)
        return replace(crash, suspects=suspects)
    except Exception as error:
        text = "".join(f"{token.text}\n" for token in assignment.tokens)
        name = titles.fallback_name(assignment)
        panicked = any(token.shape in shapes.PANIC_LINES for token in assignment.tokens)
        raw = _outline(assignment, name, text, panicked=panicked, complete=False, **known)
        problem = Problem(Doubt.UNREADABLE, (type(error).__name__,))
        return with_problems(raw, [problem])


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
        symptom=name.symptom,
        function=name.function,
        keys=name.keys,
        uptime_s=header.uptime_s,
        report=text,
        lines=tuple(sorted(numbers)),
        ambiguous=assignment.ambiguous,
        _excerpt=excerpt(assignment, name.title),
        **facts,
    )


def _describe(
    assignment: Assignment, tables: KernelTables, not_after: datetime | None, known: dict[str, Any]
) -> Crash:
    report = Report(assignment)
    header, text = report.header, report.text
    stacks = stacks_in(report)
    main = first_call_trace(report, stacks)
    name = _name(assignment, report, stacks, tables, known.get("test"))
    fault = fault_in(name.naming, name.words, report.prose)
    who = {**fault.task, **fields.who(report)}
    arch = fields.architecture(report, who.get("kernel"))
    location = locate(name.function, header, stacks, arch, tables.kernel_map)
    registers = fields.registers(report)
    gaps = list(problems.gaps(assignment, report, main))
    is_dumped = problems.ends_in_crash_dump(assignment, report, main)
    kind, tainted = name.naming.kind, who.get("tainted")
    remarks = (
        [fault.explanation]
        if fault.explanation
        else [
            name.naming.explanation,
            explain(kind, header.text, text, arch, registers.code, registers.kernel, tainted),
            _CRASH_DUMP if is_dumped else None,
        ]
    )
    found = [*map(Problem, (*gaps, *problems.doubts(assignment))), *filter(None, [name.problem])]
    driver = name.words.get("driver")
    modules, message = fields.modules(report), message_in(report)
    frames = tuple(main.frames) if main else ()
    traces = tuple(
        Trace(stack.label, tuple(stack.frames))
        for stack in stacks
        if stack is not main and stack.frames and stack.label
    )
    site = fault_site(name.function, report.tokens, [frames, *(each.frames for each in traces)])
    return _outline(
        assignment,
        name,
        text,
        suspects=(driver_suspect(driver, tables.kernel_map),) if driver else (),
        message=message,
        source_line=source_line_in(header, message),
        faulting_frame=site.frame,
        fault_position=site.position,
        panicked=is_dumped or not shapes.PANIC_LINES.isdisjoint(report.by_shape),
        time=date_in(header.wrapper, not_after) if header.wrapper else None,
        file=location.file,
        subsystem=location.subsystem,
        device=fault.device,
        hardware_fault=fault.hardware_fault,
        per_machine=fault.per_machine,
        explanation=" ".join(filter(None, remarks)) or None,
        cpu=int(who["cpu"]) if "cpu" in who else None,
        pid=int(who["pid"]) if "pid" in who else None,
        comm=who.get("comm"),
        kernel=who.get("kernel"),
        build=who.get("build"),
        build_ids=fields.build_ids(who.get("build"), text),
        arch=arch,
        tainted=tainted,
        hardware=fields.hardware(report),
        modules=tuple(modules),
        out_of_tree=tuple(name for name, flags in modules.items() if "O" in flags),
        frames=frames,
        frames_label=(main and main.label) or "call trace",
        traces=(*site.traces, *traces),
        registers=registers.kernel,
        user_registers=registers.user,
        code=registers.code,
        complete=not gaps,
        doubts=tuple(each.doubt for each in found),
        problems=tuple(map(str, found)),
        **known,
    )


def _name(
    assignment: Assignment,
    report: Report,
    stacks: Sequence[Stack],
    tables: KernelTables,
    test: str | None,
) -> titles.Name:
    name = titles.name(report, stacks, tables, test)
    if not (name.problem and assignment.namesake):
        return name
    other = Report(assignment.namesake)
    borrowed = titles.name(other, stacks_in(other), tables, test)
    return borrowed._replace(function=name.function, problem=Problem(Doubt.BORROWED_TITLE))
