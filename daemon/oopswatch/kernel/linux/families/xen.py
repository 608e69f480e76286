"""The Xen hypervisor's own crashes, which share a console with its first guest's kernel.

The lexer gives each `(XEN)` line one caller id, so a dump keeps the lines that no pattern knows.
"""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.grammar import many, seq
from oopswatch.kernel.linux.schema import Blame, Family, Fatal, Header, Panic, Patterns, SideDump
from oopswatch.kernel.linux.shapes import Shape

_BANNER = shapes.SideDumpStart("XEN_BANNER", is_dump_only=True)
_REGISTERS = shapes.Registers("XEN_REGISTERS")
_STARS = Shape("XEN_STARS", is_commonplace=True)

PATTERNS: Patterns = {
    _BANNER: {
        r"----\[ Xen-": "----[ Xen-4.19.1  x86_64  debug=n  Not tainted ]----",
    },
    shapes.TASK: {
        r"CPU: {4}\d+$": "CPU:    2",
    },
    shapes.IP: {
        r"PC: {5}\w+ ": "PC:     00000a00002a2b40 gizmo_remove+0x8c/0xd4",
    },
    _REGISTERS: {
        r"(?:r[a-z\d]\w?|cr\d): +\w{16} ": "rax: 0000000000000000   rbx: ffff830a1c000000",
        r"X\d+: \w{16} +(?:X\d|FP)": "X0: 0000000000000000  X1: 00000a00002a2b40",
    },
    shapes.TRACE: {
        r"Xen call trace:": "Xen call trace:",
    },
    _STARS: {
        r"\*{40}$": "*" * 40,
    },
}

_STATE = seq(
    shapes.TASK,
    many(shapes.IP, _REGISTERS, shapes.MEMORY),
    shapes.TRACE,
    many(shapes.FRAME, shapes.GUESS, shapes.BOTTOM, shapes.ADDRESS),
)
_CHECK = Fatal(name="Xen check", grammar=seq(_BANNER, _STATE))
_WARN = Family(name="Xen WARN", grammar=_CHECK.grammar)
_PANIC = Panic(
    name="Xen panic",
    grammar=seq(many(shapes.CHATTER, shapes.NAME, shapes.HEAD), _STARS),
    preamble=frozenset({_STARS}),
)

HEADERS = (
    Header(
        pattern=r"Assertion '.*' failed at \S+:\d",
        trigger="Assertion '",
        example="Assertion 'spin_is_locked(&d->lock)' failed at common/gizmo.c:146",
        kind="assertion",
        title="Xen: assertion failed in {function}",
        family=_CHECK,
        needs_body=True,
    ),
    Header(
        pattern=r"Xen BUG at ",
        trigger="BUG at",
        example="Xen BUG at common/gizmo.c:146",
        kind="bug",
        title="Xen: BUG in {function}",
        family=_CHECK,
    ),
    Header(
        pattern=r"Xen WARN at ",
        trigger="WARN at",
        example="Xen WARN at common/gizmo.c:146",
        kind="warning",
        severity="warning",
        title="Xen: WARN in {function}",
        family=_WARN,
    ),
    # A fault has no first line of its own: the state is printed, and the panic then says why.
    Header(
        pattern=r"Panic on CPU \d+:$",
        trigger="Panic on",
        example="Panic on CPU 2:",
        kind="panic",
        title="Xen panic: {message} in {function}",
        blame=Blame.PRECEDING,
        family=_PANIC,
        shape=shapes.PANIC,
    ),
)

SIDE_DUMPS = {_BANNER: SideDump(Family(name="Xen state", grammar=_STATE), "Xen's state")}
