"""Step 4: from a report's lines to the crash record."""

from collections.abc import Iterator
from dataclasses import replace

from oopswatch.kernel import fields
from oopswatch.kernel.crash import Crash, Trace
from oopswatch.kernel.dates import date_in
from oopswatch.kernel.explain import explain
from oopswatch.kernel.gather import Report
from oopswatch.kernel.kinds import KINDS
from oopswatch.kernel.limits import MAX_LINE_BYTES
from oopswatch.kernel.shapes import Shape
from oopswatch.kernel.stacks import first_call_trace, stacks_in
from oopswatch.kernel.titles import name


def describe(report: Report, source: str | None, offset: int) -> Crash:
    """Everything that the report says."""
    header = report.header
    records = [record for dump in report.dumps for record in dump]
    stacks = stacks_in(report)
    main = first_call_trace(report, stacks)
    named = name(report, stacks)
    who = fields.who(header, records)
    arch = fields.architecture(records)
    registers = fields.registers(records, report.origin.function)
    text = "".join([f"{record.text}\n" for record in records])
    gaps = list(_gaps(report))
    return Crash(
        offset=offset,
        time=date_in(header.wrapper) if header.wrapper else None,
        boot_id=header.boot_id,
        source=source,
        host=header.host,
        title=named.title,
        kind=named.kind,
        severity=KINDS[named.kind],
        function=named.function,
        keys=named.keys,
        explanation=explain(
            named.kind,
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
        hardware=fields.hardware(records),
        modules=fields.modules(records),
        uptime_s=header.uptime_s,
        frames=tuple(main.frames) if main else (),
        traces=tuple(
            Trace(stack.label, tuple(stack.frames))
            for stack in stacks
            if stack is not main and stack.frames and stack.label
        ),
        registers=registers.kernel,
        user_registers=registers.user,
        code=registers.code,
        report=text,
        lines=_line_numbers(report),
        panicked=any(record.shape in (Shape.PANIC, Shape.PANIC_END) for record in records),
        complete=not gaps,
        ambiguous=report.ambiguous,
        problems=(*gaps, *_doubts(report), *filter(None, [named.problem])),
        _excerpt=replace(report.excerpt, dumps=(named.title, *report.excerpt.dumps[1:])),
    )


def _gaps(report: Report) -> Iterator[str]:
    header = report.origin.header
    if header is None:
        yield "The beginning of the report is missing, or is of an unknown kind."
    elif header.shape is Shape.PANIC_END:
        yield "The beginning of the report is missing."
    elif header.kind == "panic" and header.follows:
        yield "The crash that caused this panic is not in the log."
    if report.truncated:
        yield "The report was cut: it is too long, or too many others were printed at once."
    elif not report.ended:
        yield "The report stops before its end."
    if any(record.end - record.position > MAX_LINE_BYTES + 1 for record in report.records):
        yield "A line was too long, and has lost its middle."
    if report.dropped_lines:
        yield "The kernel dropped messages in the middle of the report."


def _doubts(report: Report) -> Iterator[str]:
    if report.ambiguous:
        yield "Another CPU printed a stack at the same time, and some frames could be of either."
    if report.mixed_registers:
        yield "Another CPU printed registers at the same time, and some here could be its own."


def _line_numbers(report: Report) -> tuple[int, ...]:
    numbers = {record.number for record in report.records}
    numbers.update(each.number for record in report.records for each in record.folded)
    return tuple(sorted(numbers))
