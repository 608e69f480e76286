"""Panics, and which crashes lead to which."""

from dataclasses import replace

from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.families import oops, sanitizers, stalls, warn
from oopswatch.kernel.linux.faults import hardware
from oopswatch.kernel.linux.grammar import either, many, seq
from oopswatch.kernel.linux.schema import Blame, Family, Header, Panic, Patterns, StackStart

PATTERNS: Patterns = {
    shapes.PANIC_END: {
        r"---\[ end Kernel panic(?! - not syncing: .)": "---[ end Kernel panic",
        r"Rebooting in \d+ seconds": "Rebooting in 10 seconds..",
    },
    shapes.PANIC_DETAIL: {
        r"Kernel Offset: ": "Kernel Offset: disabled",
        r"Shutting down cpus with NMI": "Shutting down cpus with NMI",
        r"SMP: (?:stopping|failed to stop)": "SMP: stopping secondary CPUs",
        r"CPU features: 0x": "CPU features: 0x00,00000000,40000000",
        r"Memory Limit: ": "Memory Limit: none",
        r"PHYS_OFFSET: ": "PHYS_OFFSET: 0x40000000",
        r"Starting crashdump kernel": "Starting crashdump kernel...",
    },
}

PANIC = Panic(
    name="panic",
    grammar=seq(
        many(shapes.PANIC_DETAIL, shapes.FTRACE),
        # A panic that follows an oops prints no stack.
        either(common.DUMP_STACK, shapes.PANIC_DETAIL, shapes.PANIC_END),
        many(shapes.PANIC_DETAIL, shapes.FTRACE, shapes.PANIC_END),
    ),
    preamble=frozenset({shapes.HINT}),
    reporters=r"v?panic$",
    stack_start=StackStart.DUMP_STACK,
)

_PREFIX = "Kernel panic - not syncing: "
_TRIGGER = ("Kernel panic", "syncing:")
_SUBSYSTEM = r"(?:[^:]{1,40}: ){0,2}"


def _panic(
    pattern: str,
    example: str,
    title: str = "{what}",
    *,
    blame: Blame = Blame.NOBODY,
    follows: str = "",
    victim_pid: str | None = None,
) -> Header:
    return Header(
        pattern=_PREFIX + pattern,
        trigger=_TRIGGER,
        example=_PREFIX + example,
        kind="panic",
        title="kernel panic: " + title,
        blame=blame,
        family=PANIC,
        shape=shapes.PANIC,
        follows=frozenset(follows.split()),
        victim_pid=victim_pid,
    )


def _consequence(pattern: str, example: str, *causes: Family) -> Header:
    """A panic that only ever follows another report."""
    header = _panic(rf"(?P<what>{pattern})", example, "{what} in {function}", blame=Blame.PRECEDING)
    return replace(header, follows_any=True, causes=frozenset(causes))


HEADERS = (
    # Before 4.4, a hard lockup was a mere message of a WARN or a panic.
    Header(
        pattern=_PREFIX + "Watchdog detected hard LOCKUP",
        trigger=_TRIGGER,
        example=_PREFIX + "Watchdog detected hard LOCKUP on cpu 1",
        kind="hard-lockup",
        title="BUG: hard lockup in {function}",
        blame=Blame.DISPATCHED,
        alias="stall",
        family=PANIC,
        shape=shapes.PANIC,
    ),
    _consequence(
        _SUBSYSTEM + "Fatal exception.*",
        "Fatal exception in interrupt",
        oops.FAULT,
        oops.BUG,
        oops.DIE,
        warn.RUST,
    ),
    _consequence(
        _SUBSYSTEM + "panic_on_warn set.*",
        "kernel: panic_on_warn set ...",
        oops.WARN,
        sanitizers.KASAN,
        sanitizers.UBSAN,
        sanitizers.SANITIZER,
    ),
    _consequence(
        _SUBSYSTEM + r"(?:Aiee, killing|panic_on_\w+ set|(?:kasan|kmsan|kfence)\.\w+\S* set"
        r"|Machine halted|(?:Oopsed|system warned) too often|bad mode|Unhandled exception).*",
        "Aiee, killing interrupt handler!",
    ),
    _consequence("hung_task: .*", "hung_task: blocked tasks", stalls.HUNG_TASK),
    _consequence("softlockup: .*|Hard LOCKUP", "softlockup: hung tasks", stalls.LOCKUP),
    _consequence("RCU Stall", "RCU Stall", stalls.RCU_STALL),
    _panic("(?P<what>scheduling while atomic)", "scheduling while atomic", follows="atomic-sleep"),
    _panic(
        "[Kk]ernel stack overflow",
        "kernel stack overflow",
        "kernel stack overflow",
        follows="stack-overflow",
    ),
    _panic(
        r"(?P<what>\w+ stack guard hit|Corrupt kernel stack)",
        "Corrupt kernel stack, can't continue.",
        follows="stack-overflow",
    ),
    _panic(
        r"(?:GHES: )?(?P<what>[\w ]{0,20}[Mm]achine [Cc]heck|Fatal hardware error"
        r"|Failed kernel mode recovery|Timeout: (?:Not all CPUs|MCA synchronization))",
        "Fatal machine check",
        follows="machine-check",
    ),
    # Titled as the report before it is, whose first line may have been lost.
    replace(
        _panic("Asynchronous SError", "Asynchronous SError Interrupt", follows="machine-check"),
        kind="machine-check",
        title=hardware.SERROR.title,
        blame=Blame.INNERMOST,
        explanation=hardware.SERROR.explanation,
        hardware_fault=True,
    ),
    _panic(
        r"(?:\w\w: )?(?P<what>An NMI occurred)", "02: An NMI occurred. Depending on your system"
    ),
    _panic(
        "stack-protector: ",
        "stack-protector: Kernel stack is corrupted in: gizmo_ioctl+0x1f0/0x200",
        "stack is corrupted in {function}",
        blame=Blame.INNERMOST,
    ),
    _panic(
        "corrupted stack end",
        "corrupted stack end detected inside scheduler",
        "corrupted stack end in {function}",
        blame=Blame.DISPATCHED,
    ),
    _panic("(?P<what>Attempted to kill init!)", "Attempted to kill init!", victim_pid="1"),
    _panic(
        "(?P<what>Attempted to kill the idle task!)",
        "Attempted to kill the idle task!",
        victim_pid="0",
    ),
    _panic(
        "(?P<what>Attempted to kill [^!]{1,20}!|Couldn't open N_TTY ldisc)",
        "Couldn't open N_TTY ldisc for ptm3",
    ),
    _panic(
        "?(?P<what>.*)",
        "VFS: Unable to mount root fs on unknown-block(0,0)",
        "{what} in {function}",
        blame=Blame.PRECEDING,
    ),
    # A panic's last line repeats its first, which may have been missed.
    Header(
        pattern=r"---\[ end Kernel panic - not syncing: (?P<what>.*?)(?: \]---)?$",
        trigger=_TRIGGER,
        example="---[ end Kernel panic - not syncing: Fatal exception ]---",
        kind="panic",
        title="kernel panic: {what}",
        blame=Blame.NOBODY,
        family=common.ONE_LINE,
        shape=shapes.PANIC_END,
        follows_any=True,
        is_late=True,
    ),
)
