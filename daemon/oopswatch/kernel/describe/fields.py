"""The facts that a report states: who was running, on what, with which registers."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from oopswatch.kernel.describe.report import Report
from oopswatch.kernel.events.crash import VMLINUX
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch import ARCHITECTURES
from oopswatch.kernel.linux.arch.notations import NAMELESS, nameless_registers, registers_in
from oopswatch.kernel.linux.functions import matcher
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.linux.schema import OpenStall

_TASK = lazy_regex(
    r" *(?:CPU:? +(?P<cpu>\d{1,9})\b ?(?:UID: \d+ )?)?(?:(?:PID|Pid): (?P<pid>\d{1,9})\b,?"
    # The name ends at the next column, of which vendors add their own, or where the line was cut.
    r"(?: [Cc]omm: (?P<comm>.{0,16}?)"
    r"(?= +[A-Z]\w+:(?: |$)| +Not(?: tainted| *$)| \d+\.\d+\.\d| *$))?)?"
)
# Red Hat's kernels add a column of dashes and flags of their own, in which L is a soft lockup.
_TAINT = (
    r"(?:Not tainted|Tainted: (?P<tainted>[A-Z ]{0,40}[A-Z])(?![a-z])"
    r"(?: *+(?:--(?P<lockup>L))?-[-A-Za-z ]*+)?)"
)
# syzbot's kernels are released as plain `syzkaller`, so a word before a build number counts too.
_RELEASE = r"(?P<kernel>(?:Xen-)?\d+\.\d+[^\s#)]*|\b[a-z][\w.+-]{0,63}(?= #\d))"
_VERSIONS = (
    lazy_regex(rf"{_TAINT} *\(?{_RELEASE}(?: (?P<build>#.*))?"),
    lazy_regex(rf"{_RELEASE} (?P<build>#\S+) {_TAINT}"),
    lazy_regex(rf"----\[ {_RELEASE}"),
)
_STALLED_CPU = lazy_regex(r"(?:rcu: )?[\s?]*(\d{1,9})(?:-[.\w!]{3,4})?: \(")
_HUNG_TASK = lazy_regex(r"INFO: task (?P<comm>.{1,40}):(?P<pid>\d{1,9}) ")
_ANDROID_COLUMN = lazy_regex(r"\[(?P<cpu>\d{1,2}): *(?P<comm>[^\]\n]{1,15}): *(?P<pid>\d{1,7})\]")
_IN_HEADER = (
    lazy_regex(r"CPU: (?P<cpu>\d{1,9}) PID: (?P<pid>\d{1,9})"),
    lazy_regex(
        r"CPU#(?P<cpu>\d{1,9})(?::|,| stuck for \d+s!) \[?(?P<comm>.{1,40})[:/](?P<pid>\d{1,9})"
    ),
    lazy_regex(r"SError Interrupt on CPU(?P<cpu>\d{1,9})"),
    lazy_regex(r"while atomic: (?P<comm>.{1,40})/(?P<pid>\d{1,9})/0x"),
    lazy_regex(r"^(?P<comm>.{1,30})/(?P<pid>\d{1,9}) (?:is trying to|just changed|is freeing)"),
    lazy_regex(r"by task (?P<comm>.{1,40})/(?P<pid>\d{1,9})"),
    lazy_regex(r"pid: (?P<pid>\d{1,9}), name: (?P<comm>.{1,40})"),
    lazy_regex(r"^Process (?P<comm>.{1,20}) \(pid: (?P<pid>\d{1,9})"),
    lazy_regex(r"^(?:CPU (?P<cpu>\d{1,9}) )?(?P<comm>\S{1,16})\((?P<pid>\d{1,9})\): Oops -?\d"),
    lazy_regex(r'comm "(?P<comm>.{0,16})", pid (?P<pid>\d{1,9})'),
)

_OPENING_LINES = 6
_VOTING_LINES = 30

_MODULE = lazy_regex(r"\[last\b[^\]]*|([\w-]+)(?:\((\S*)\))?")
_CUT_BY_PAGER = lazy_regex(r"(?<!\S)\S{0,60}>")
_BUILD_ID = r"\b[0-9a-f]{40}\b"
_MODULE_ID = lazy_regex(rf"\[([\w-]+) ({_BUILD_ID})\]")
_SIGNATURES = {each.name: matcher(each.signature) for each in ARCHITECTURES if each.signature}
_BOTTOM_FRAMES = 4


@dataclass
class Registers:
    """The first set that a report prints for each mode."""

    kernel: dict[str, str] = field(default_factory=dict)
    user: dict[str, str] = field(default_factory=dict)
    code: str | None = None


def who(report: Report) -> dict[str, str]:
    """Those of cpu, pid, comm, tainted, kernel and build that are stated. The first wins."""
    stated = report.header.details.values
    facts = {
        name: stated[name] for name in ("cpu", "pid", "comm") if name in stated and "pid" in stated
    }
    for found in _mentions(report):
        if found:
            said = {name: text.strip() for name, text in found.groupdict().items() if text}
            # A line about another task says nothing about this one's CPU or name.
            if said.get("pid", facts.get("pid")) == facts.get("pid", said.get("pid")):
                facts = said | facts
    if cpu := stated_cpu(report):
        if facts.get("cpu", cpu) != cpu:  # That task is the one that noticed, on another CPU.
            facts = {name: facts[name] for name in facts.keys() - {"pid", "comm"}}
        facts["cpu"] = cpu
    if "tainted" in facts:
        facts["tainted"] = facts["tainted"].replace(" ", "") + facts.pop("lockup", "")
    return facts


def stated_cpu(report: Report) -> str | None:
    """The CPU that a header names, or the first that RCU lists as stalled."""
    listed = (_STALLED_CPU.match(each.text) for each in report.by_shape.get(shapes.RCU, ()))
    first = next((found[1] for found in listed if found), None)
    is_stall = isinstance(report.origin.family, OpenStall)
    return report.header.details.values.get("cpu") or (first if is_stall else None)


def _mentions(report: Report) -> Iterator[re.Match[str] | None]:
    """What the report's lines say about the task and the kernel, the most trusted first."""
    header, by_shape = report.header, report.by_shape
    tasks = by_shape.get(shapes.TASK, [])
    # One CPU may report another's lockup, and print its own state too.
    cpu = stated_cpu(report)
    task = [each for each in tasks if each.details.values.get("cpu") == cpu][:1] or tasks[:1]
    # A hung task is reported by another, whose `CPU:` line says nothing about it.
    hung = _HUNG_TASK.search(header.text)
    banners = (
        each
        for each in report.tokens[:_OPENING_LINES]
        if isinstance(each.shape, shapes.SideDumpStart)
    )
    for token in (*by_shape.get(shapes.VERSION, ())[:1], *task, *banners):
        yield next(filter(None, (pattern.search(token.text) for pattern in _VERSIONS)), None)
    if hung:
        yield hung
        return
    yield from (_TASK.match(token.text) for token in (*task, *by_shape.get(shapes.DIE_DETAIL, ())))
    # User-mode Linux names the CPU only on the line that its panic prints.
    yield from (_TASK.match(each.text) for each in tasks[1:2] if each.details.pid)
    if not (task and task[0].details.values.keys() >= {"cpu", "comm"}):
        for token in (*report.tokens[:_OPENING_LINES], *by_shape.get(shapes.TASK_DETAIL, ())):
            yield from (pattern.search(token.text) for pattern in _IN_HEADER)
        # Android names the task on every line. Bits flip in RAM that outlives a reboot, so vote.
        lines = "\n".join(token.raw for token in report.tokens[:_VOTING_LINES])
        columns = Counter(found[0] for found in _ANDROID_COLUMN.finditer(lines))
        yield from (_ANDROID_COLUMN.match(column) for column, _ in columns.most_common(1))


def hardware(report: Report) -> str | None:
    """The machine's model and firmware."""
    return report.first_text(shapes.HARDWARE).partition(":")[2].strip() or None


def modules(report: Report) -> dict[str, str]:
    """Each loaded module's taint flags."""
    text = report.first_text(shapes.MODULES).partition(":")[2]
    listed = _MODULE.findall(_CUT_BY_PAGER.sub("", text) if ">" in text else text)
    return {name: flags for name, flags in listed if name}


def build_ids(build: str | None, text: str) -> dict[str, str]:
    """Those of the kernel and of the stack's modules, with CONFIG_STACKTRACE_BUILD_ID."""
    kernel = re.search(_BUILD_ID, build or "")
    return {VMLINUX: kernel[0], **dict(_MODULE_ID.findall(text))} if kernel else {}


def architecture(report: Report, release: str | None) -> str | None:
    """The architecture by its registers, else by the release or the entry code on the stack."""
    for shape in report.by_shape:
        if shape.arch:
            return shape.arch
    frames = list(
        islice((each.frame for each in reversed(report.tokens) if each.frame), _BOTTOM_FRAMES)
    )
    names = filter(
        None, (release, *(each.file for each in frames), *(each.function for each in frames))
    )
    return next(
        (arch for name in names for arch, shows in _SIGNATURES.items() if shows(name)), None
    )


def registers(report: Report) -> Registers:
    """Kernel registers count only if they are the crash's, not those of what it interrupted."""
    found, header_function = Registers(), report.origin.function
    target: dict[str, str] | None = found.kernel
    in_trace, heading = False, ""
    for token in report.tokens:
        shape = token.shape
        if isinstance(shape, shapes.TraceEntry):
            in_trace, target = True, None
            continue
        if shape is shapes.USER_IP or (
            isinstance(shape, shapes.UserRegisters) and target is not found.user
        ):
            target = None if found.user else found.user
        elif shape is shapes.IP and in_trace:
            # Under panic_on_warn, a WARN's registers are in the panic's trace.
            is_own = header_function and header_function in token.text and not found.kernel
            target = found.kernel if is_own else None
        elif isinstance(shape, shapes.Code):
            # Before 4.18 the kernel's code came last, after the user registers.
            is_users = target is found.user and not found.user
            found.code = found.code or (
                None if is_users or (target is None and not found.kernel) else _code(token)
            )
        elif shape is shapes.END:
            break
        heading = heading if shape is shapes.MEMORY else token.text
        if target is not None:
            _read_row(token, heading, target)
    return found


def _read_row(token: Token, heading: str, target: dict[str, str]) -> None:
    if heading.startswith(NAMELESS):
        target.update(nameless_registers(token.text, target))
    elif isinstance(token.shape, shapes.Registers):
        for name, value in registers_in(token.text):
            target.setdefault(name, value)


def _code(token: Token) -> str | None:
    words = token.text.partition(":")[2].split()
    digits = "".join(words).translate(_MARKERS)
    return " ".join(words) if digits and not digits.strip("0123456789abcdef") else None


_MARKERS = str.maketrans("", "", "<>()")
