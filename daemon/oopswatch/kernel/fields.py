"""The facts that a report states: who was running, on what, with which registers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import ARCHITECTURES, FRAMES, Shape

# Red Hat's kernels add a column of dashes and flags of their own.
_TAINT = r"(?:Not tainted|Tainted: (?P<tainted>[A-Z ]{0,40}[A-Z])(?![a-z])(?: ++-[-A-Za-z ]*+)?)"
_RELEASE = r"\(?(?P<kernel>[^\s#]+)(?: (?P<build>#.*))?"
_TASK = re.compile(
    r"(?:CPU: (?P<cpu>\d{1,9}) (?:UID: \d+ )?PID: |Pid: )(?P<pid>\d{1,9}),? "
    rf"[Cc]omm: (?P<comm>.{{0,64}}?)(?: Kdump: loaded)?(?: +{_TAINT} *{_RELEASE}| *$)"
)
_EARLY_TASK = re.compile(rf"CPU:? (?P<cpu>\d{{1,9}})(?: +{_TAINT} +{_RELEASE}| *$)")
_VERSION = re.compile(rf" *{_TAINT} +{_RELEASE}")
_LOCKDEP_VERSION = re.compile(rf" *(?P<kernel>\S+) (?P<build>#\S+) {_TAINT}")
_HUNG_TASK = re.compile(r"INFO: task (?P<comm>.{1,40}):(?P<pid>\d{1,9}) ")
_IN_HEADER = (
    re.compile(r"CPU: (?P<cpu>\d{1,9}) PID: (?P<pid>\d{1,9})"),
    re.compile(
        r"CPU#(?P<cpu>\d{1,9})(?::|,| stuck for \d+s!) \[?(?P<comm>.{1,40})[:/](?P<pid>\d{1,9})"
    ),
    re.compile(r"by task (?P<comm>.{1,40})/(?P<pid>\d{1,9})"),
    re.compile(r"pid: (?P<pid>\d{1,9}), name: (?P<comm>.{1,40})"),
    re.compile(r"^Process (?P<comm>.{1,20}) \(pid: (?P<pid>\d{1,9})"),
    re.compile(r'comm "(?P<comm>.{0,16})", pid (?P<pid>\d{1,9})'),
)

_REGISTER = re.compile(r"(?<![\w$])([A-Za-z][\w]{0,7}) *: *(?:[0-9a-f]{4}:)?([0-9a-f]{4,16})\b")
_SPACED_REGISTER = re.compile(r"\b([a-z]\w) ([0-9a-f]{16})\b")
_REGISTER_ROW = re.compile(r"(GPR|\$) ?(\d\d?) *:((?: +[0-9a-f]{8,16})+)")
_REGISTER_SHAPES = frozenset(ARCHITECTURES) | {
    *(Shape.RDX, Shape.RBP, Shape.R10, Shape.R13, Shape.FS, Shape.CS, Shape.CR2, Shape.X86_DEBUG)
}
_MODULE = re.compile(r"\[last unloaded: [^\]]*\]|([\w-]+)(?:\(\S*\))?")
_ENTRY_POINTS = (
    (
        re.compile(r"entry_SYSCALL_64|do_syscall_64|__x64_sys|asm_sysvec_|ret_from_fork_asm"),
        "x86_64",
    ),
    (re.compile(r"el0t?_|el1h?_|__arm64_sys"), "arm64"),
    (re.compile(r"ret_fast_syscall|unwind_backtrace|__irq_svc"), "arm"),
    (re.compile(r"ret_from_exception|do_trap_ecall_u"), "riscv"),
    (
        re.compile(r"system_call_(?:common|vectored)|ret_from_kernel_thread|start_kernel_thread"),
        "powerpc",
    ),
)


@dataclass
class Registers:
    """The first set that a report prints for each mode."""

    kernel: dict[str, str] = field(default_factory=dict)
    user: dict[str, str] = field(default_factory=dict)
    code: str | None = None


def who(header: Record, records: Sequence[Record]) -> dict[str, str]:
    """Those of cpu, pid, comm, tainted, kernel and build that are stated. The first wins."""
    facts: dict[str, str] = {}
    for found in _mentions(header, records):
        if found:
            facts = {name: text.strip() for name, text in found.groupdict().items() if text} | facts
    if "tainted" in facts:
        facts["tainted"] = facts["tainted"].replace(" ", "")
    return facts


def _mentions(header: Record, records: Sequence[Record]) -> Iterator[re.Match[str] | None]:
    # A hung task is reported by another, whose `CPU:` line says nothing about it.
    hung = _HUNG_TASK.search(header.text)
    yield hung
    for record in records:
        if record.shape is Shape.VERSION:
            yield _VERSION.match(record.text) or _LOCKDEP_VERSION.match(record.text)
        elif record.shape in (Shape.TASK, Shape.DIE_DETAIL) and (
            early := _EARLY_TASK.match(record.text)
        ):
            yield early
        elif record.shape is Shape.TASK and not hung and (task := _TASK.search(record.text)):
            yield task
            return
    if not hung:
        for record in (
            *records[:6],
            *(each for each in records if each.shape is Shape.TASK_DETAIL),
        ):
            yield from (pattern.search(record.text) for pattern in _IN_HEADER)


def hardware(records: Sequence[Record]) -> str | None:
    """The machine's model and firmware."""
    line = next((record.text for record in records if record.shape is Shape.HARDWARE), "")
    return line.partition(":")[2].strip() or None


def modules(records: Sequence[Record]) -> tuple[str, ...]:
    """The loaded modules, without their taint flags."""
    line = next((record.text for record in records if record.shape is Shape.MODULES), "")
    return tuple(filter(None, _MODULE.findall(line.partition(":")[2])))


def architecture(records: Sequence[Record]) -> str | None:
    """By its registers, else by the entry code on its stack."""
    for record in records:
        if record.shape in ARCHITECTURES:
            return ARCHITECTURES[record.shape]
    functions = [record.frame.function for record in reversed(records) if record.frame][:4]
    return next(
        (arch for name in functions for entry, arch in _ENTRY_POINTS if entry.match(name)), None
    )


def registers(records: Sequence[Record], header_function: str | None) -> Registers:
    """Kernel registers count only if they are the crash's, not those of what it interrupted."""
    found = Registers()
    target: dict[str, str] | None = found.kernel
    in_trace, heading = False, ""
    for record in records:
        shape = record.shape
        if shape in FRAMES:
            in_trace, target = True, None
        elif shape is Shape.USER_IP or (shape is Shape.USER_RSP and target is not found.user):
            target = None if found.user else found.user
        elif shape is Shape.IP and in_trace:
            # Under panic_on_warn, a WARN's registers are in the panic's trace.
            is_own = header_function and header_function in record.text and not found.kernel
            target = found.kernel if is_own else None
        elif shape is Shape.CODE or shape is Shape.CODE_START:
            # Before 4.18 the kernel's code came last, after the user registers.
            is_users = target is found.user and not found.user
            found.code = found.code or (
                None if is_users or (target is None and not found.kernel) else _code(record)
            )
        elif shape is Shape.END:
            break
        heading = heading if shape is Shape.MEMORY else record.text
        if target is not None and heading.startswith("Krnl GPRS:"):
            _read_numbered(record.text.removeprefix("Krnl GPRS:"), target)
        elif target is not None and shape in _REGISTER_SHAPES:
            _read_registers(record, target)
    return found


def _read_registers(record: Record, target: dict[str, str]) -> None:
    pairs: list[tuple[str, str]]
    if row := _REGISTER_ROW.match(record.text.lstrip()):
        first = int(row[2])
        pairs = [(f"{row[1]}{first + at}", value) for at, value in enumerate(row[3].split())]
    else:
        pairs = _REGISTER.findall(record.text) or _SPACED_REGISTER.findall(record.text)
    for name, value in pairs:
        target.setdefault(name, value)


def _read_numbered(values: str, target: dict[str, str]) -> None:
    """s390 prints its sixteen registers in rows of four, with no names."""
    first = sum(name.startswith("GPR") for name in target)
    target.update((f"GPR{number}", value) for number, value in enumerate(values.split(), first))


def _code(record: Record) -> str | None:
    words = record.text.partition(":")[2].split()
    digits = "".join(words).translate(_MARKERS)
    return " ".join(words) if digits and not digits.strip("0123456789abcdef") else None


_MARKERS = str.maketrans("", "", "<>()")
