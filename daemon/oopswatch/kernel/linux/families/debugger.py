"""The backtrace that crash(8) prints from a dump."""

from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.grammar import many
from oopswatch.kernel.linux.schema import Blame, Family, Header, Patterns
from oopswatch.kernel.linux.shapes import Shape

_STATE = Shape("DEBUGGER_STATE", is_commonplace=True)

PATTERNS: Patterns = {
    shapes.IP: {
        r"\[exception RIP: \w": "[exception RIP: gizmo_poll+109]",
    },
    _STATE: {
        r"ORIG_RAX: \w{16}  CS: ": "ORIG_RAX: ffffffffffffffff  CS: 0010  SS: 0018",
        r"--- <.*> ---$": "--- <NMI exception stack> ---",
    },
}

BACKTRACE = Family(
    name="crash(8) backtrace",
    grammar=many(shapes.FRAME, shapes.BOTTOM, shapes.IP, shapes.DEBUGGER, _STATE, common.REGISTERS),
    proof=r"(?:die|oops_end|v?panic|crash_kexec)$",
    spans_tasks=True,
)

HEADERS = (
    Header(
        pattern=r'PID: (?P<pid>\d{1,9}) +TASK: \w+ +CPU: (?P<cpu>\d{1,9}) +COMMAND: "(?P<comm>.*)"',
        trigger=" COMMAND:",
        example='PID: 412  TASK: ffff888275a89a00  CPU: 1  COMMAND: "gizmod"',
        kind="oops",
        title="Oops in {function}",
        blame=Blame.EXCEPTION,
        family=BACKTRACE,
    ),
)
