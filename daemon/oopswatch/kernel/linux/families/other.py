"""Reports of an unknown kind, dumps without a head, and deaths that print nothing."""

from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.arch.pieces import CODE
from oopswatch.kernel.linux.grammar import many, opt, rare, seq
from oopswatch.kernel.linux.schema import Family, Header, Naming, Patterns, SideDump, UnknownFamily

# Messages that are followed by a stack, but are no crash.
PATTERNS: Patterns = {
    shapes.ASIDE: {
        r"FAULT_INJECTION: ": "FAULT_INJECTION: forcing a failure.",
        r"sysrq: (?:SysRq : )?Show ": "sysrq: Show Blocked State",
        r"unchecked MSR access error": "unchecked MSR access error: RDMSR from 0x64e",
        r"Showing stack for process": "Showing stack for process 412",
    },
}

SIDE_DUMPS = {shapes.ASIDE: SideDump(common.STACK, "a stack dump")}

UNKNOWN = UnknownFamily(name="unknown", grammar=common.ANY_DUMP, preamble=frozenset({shapes.HINT}))

HEADERS = (
    Header(
        pattern=r"(?P<what>(?:BUG|PANIC): .+)",
        trigger=("BUG:", "PANIC"),
        example="BUG: gizmo ring overrun",
        kind="bug",
        title="{what}",
        family=UNKNOWN,
        needs_body=True,
        floats=True,
    ),
    Header(
        pattern=r"(?P<what>WARNING: .+)",
        trigger="WARNING:",
        example="WARNING: gizmo ring overrun",
        kind="warning",
        severity="warning",
        title="{what}",
        family=UNKNOWN,
        needs_body=True,
        floats=True,
    ),
)

HEADLESS_DUMP = Family(
    name="headless",
    # Whatever is left of an oops, a WARN or a plain stack dump.
    grammar=seq(
        opt(common.MODULES),
        opt(common.TASK),
        opt(common.REGISTERS),
        common.AFTER_REGISTERS,
        common.CALL_TRACE,
        rare(
            opt(common.MODULES),
            opt(CODE),
            many(shapes.LAST_IP, shapes.FAULT_CR2, shapes.IRQ_STAMP),
            shapes.END,
        ),
    ),
    reporters=common.STACK.reporters,
)

HEADLESS = Naming(kind="oops", title="unknown crash in {function}")
"""For a dump that ends as an oops or a WARN does, but whose first lines were not seen."""

UNEXPECTED_REBOOT = Naming(kind="unexpected-reboot", title="unexpected kernel reboot")
CONSOLE_SILENT = Naming(kind="console-silent", severity="warning", title="no output from console")
UNPRINTED = (UNEXPECTED_REBOOT, CONSOLE_SILENT)
