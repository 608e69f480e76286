"""Misused locks, and sleeping in atomic context."""

from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.grammar import either, many, odd, opt, seq
from oopswatch.kernel.linux.schema import Blame, Family, Header, Patterns, StackStart

PATTERNS: Patterns = {
    shapes.LOCKS_HELD: {
        r"(?:\d+|no) locks? held by ": "no locks held by gizmoctl/412.",
        r"INFO: lockdep is turned off": "INFO: lockdep is turned off.",
    },
    shapes.LOCK: {
        r"#\d+:(?: |$)": "#0: ffff888004a1c0f8 (&gizmo->map_lock){+.+.}-{3:3}, at:",
        r"(?:[0-9a-f]{8,16}\b )?\(.{1,200}\)\{[-+.?]+\}\S*(?:, at: |$)": (
            "ffff888004a1c068 (&gizmo->io_lock){+.+.}-{3:3}, at: gizmo_flush+0x2a/0x90"
        ),
    },
    shapes.LOCK_PIECE: {
        r"\($": "(",
        r"[\w&>.()/#-]*\)\{[-+.?]+\}": "){.+.+}-{0:0}",
        r"#\d+$": "#3",
        r"/\d$": "/1",
        r", at: ": ", at: ksys_write+0xfb/0x1d0",
    },
    shapes.IRQ_STAMP: {
        r"irq event stamp: ": "irq event stamp: 1668",
        r"(?:hard|soft)irqs last +(?:en|dis)abled": "softirqs last  enabled at (1538):",
    },
    shapes.LOCK_LABEL: {
        r"-> (?:#\d+ )?\(": "-> #1 (&gizmo->map_lock){+.+.}-{3:3}:",
        r"\{[A-Z-]+\} state was registered": "{SOFTIRQ-ON-W} state was registered at:",
        r"\.\.\. (?:which|acquired)": "... acquired at:",
        r"(?:IN-|INITIAL |HARDIRQ-|SOFTIRQ-)[A-Z -]+ at:": "IN-HARDIRQ-W at:",
    },
    shapes.LOCKDEP: {
        r"-{4,}(?: +-{4})?$": "-----------------------------",
        r".{1,30}/\d+ (?:is trying to|just changed|is freeing|is leaving|\[HC)": (
            "gizmoctl/412 is trying to acquire lock:"
        ),
        r"but (?:task is|there are|this )": "but task is already holding lock:",
        r"which (?:lock already|would create)": "which lock already depends on the new lock.",
        r"and (?:this|inter)": "and this task is already holding:",
        r"the (?:existing|shortest) depend": "the existing dependency chain (in reverse order) is:",
        r"the dependencies between": "the dependencies between the lock to be acquired",
        r"other info that might": "other info that might help us debug this:",
        r"Chain exists of": "Chain exists of:",
        r"Possible (?:interrupt )?unsafe": "Possible unsafe locking scenario:",
        r"\*\*\* DEADLOCK": "*** DEADLOCK ***",
        r"May be due to": "May be due to missing lock nesting notation",
        r"stack backtrace:": "stack backtrace:",
        r"inconsistent \{": "inconsistent {SOFTIRQ-ON-W} -> {IN-SOFTIRQ-W} usage.",
        r"rcu_scheduler_active = ": "rcu_scheduler_active = 2, debug_locks = 1",
        r"RCU used illegally": "RCU used illegally from extended quiescent state!",
        r"\S+:\d+ (?:suspicious|Illegal|RCU|rcu_)": "drivers/misc/gizmo.c:77 suspicious",
        r"[Tt]he code is fine": "The code is fine but needs lockdep annotation, or maybe",
        r"you didn't initialize": "you didn't initialize this object before use?",
        r"turning off the locking": "turning off the locking correctness validator.",
        r"to an? \w+-irq-unsafe": "to a HARDIRQ-irq-unsafe lock:",
        r"context-\{": "context-{4:4}",
        r"\.\.\. key +at": "... key      at: [<ffffffff8a2b4100>] gizmo_key+0x0/0x40",
        r"lock: .*\.magic: ": "lock: 0xffff888004a1c040, .magic: 00000000, .owner: <none>/-1,",
        r"Please attach the output": "Please attach the output of /proc/lock_stat to the bug",
        r".{1,30}/\d+: Hash chain": "gizmoctl/412: Hash chain already cached but the contents",
    },
    shapes.ATOMIC: {
        r"in_atomic\(\): ": "in_atomic(): 1, irqs_disabled(): 0, non_block: 0, pid: 412, name:",
        r"preempt_count: ": "preempt_count: 1, expected: 0",
        r"RCU nest depth: ": "RCU nest depth: 0, expected: 0",
        r"Preemption disabled at": "Preemption disabled at:",
        r"caller is ": "caller is gizmo_count+0x12/0x40",
        r"last function: ": "last function: gizmo_work",
        r"preempt=0x\w+ lock=": "preempt=0x00000001 lock=0->0 RCU=0->0 workfn=gizmo_work [gizmo]",
    },
}

_NOTES = many(
    seq(shapes.LOCK_LABEL, common.STORED_TRACE),
    shapes.LOCKDEP,
    shapes.VERSION,
    shapes.LOCKS_HELD,
    common.LOCK,
    shapes.LOCK_PIECE,
    shapes.IRQ_STAMP,
    shapes.INDENTED,
    shapes.MODULE_NAMES,
    odd(shapes.FRAME),
)
_ATOMIC_CHECKS = r"_*might_(?:resched|sleep)|__schedule_bug|check_preemption"

LOCKDEP = Family(
    name="lockdep",
    grammar=seq(_NOTES, common.DUMP_STACK),
    preamble=frozenset({shapes.RULE}),
    reporters=r"lockdep_rcu_susp|print_\w+_bug|check_noncircular|register_lock_class|"
    + _ATOMIC_CHECKS,
    stack_start=StackStart.DUMP_STACK,
    can_oops=True,
)
ATOMIC = Family(
    name="atomic context",
    grammar=seq(
        many(shapes.ATOMIC),
        common.HELD_LOCKS,
        opt(common.MODULES),
        common.IRQ_STAMPS,
        opt(shapes.ATOMIC, opt(either(shapes.FRAME, shapes.ADDRESS))),
        common.DUMP_STACK,
    ),
    reporters=_ATOMIC_CHECKS,
    stack_start=StackStart.DUMP_STACK,
    can_panic_at_once=True,
)

_DEADLOCK = "possible deadlock in {function}"
_MISUSE = "{level}: {what} in {function}"


def _lockdep(
    pattern: str,
    title: str,
    blame: Blame = Blame.INNERMOST,
    skip: str = "",
    *,
    trigger: str | tuple[str, ...],
    example: str,
) -> Header:
    # "BUG:" and "INFO:" became "WARNING:" in 4.11.
    return Header(
        pattern=rf"(?P<level>WARNING|BUG|INFO|ERR): {pattern}",
        trigger=trigger,
        example=example,
        kind="lockdep",
        severity="warning",
        title=title,
        blame=blame,
        skip=skip,
        family=LOCKDEP,
    )


HEADERS = (
    _lockdep(
        "possible circular locking",
        _DEADLOCK,
        Blame.LOCK_CYCLE,
        "process_one_work",
        trigger=("WARNING: possible", "INFO: possible"),
        example="WARNING: possible circular locking dependency detected",
    ),
    _lockdep(
        "possible recursive locking",
        _DEADLOCK,
        Blame.LOCK_TAKER,
        "process_one_work",
        trigger=("WARNING: possible", "INFO: possible"),
        example="WARNING: possible recursive locking detected",
    ),
    _lockdep(
        "possible irq lock inversion",
        _DEADLOCK,
        Blame.LOCK_TAKER,
        trigger=("WARNING: possible", "INFO: possible"),
        example="WARNING: possible irq lock inversion dependency detected",
    ),
    _lockdep(
        r"[\w-]+-safe -> [\w-]+-unsafe lock order",
        _DEADLOCK,
        Blame.EVERY_TRACE,
        trigger="-safe ->",
        example="WARNING: SOFTIRQ-safe -> SOFTIRQ-unsafe lock order detected",
    ),
    _lockdep(
        "inconsistent lock state",
        "inconsistent lock state in {function}",
        trigger="inconsistent lock",
        example="WARNING: inconsistent lock state",
    ),
    _lockdep(
        "suspicious RCU usage",
        "{level}: suspicious RCU usage in {function}",
        skip="rcu|kmem|slab",
        trigger="suspicious RCU",
        example="WARNING: suspicious RCU usage",
    ),
    _lockdep(
        "Invalid wait context",
        "WARNING: locking bug in {function}",
        skip="lock_sock",
        trigger="BUG:",
        example="[ BUG: Invalid wait context ]",
    ),
    _lockdep(
        "trying to register non-static key",
        "INFO: trying to register non-static key in {function}",
        skip="stack|lock",
        trigger="INFO: trying",
        example="INFO: trying to register non-static key.",
    ),
    _lockdep(
        "Nested lock was not taken",
        "WARNING: nested lock was not taken in {function}",
        Blame.LOCK_TAKER,
        trigger="WARNING: Nested",
        example="WARNING: Nested lock was not taken",
    ),
    _lockdep(
        "(?P<what>bad (?:unlock balance|contention))",
        _MISUSE,
        Blame.EVERY_TRACE,
        trigger="WARNING: bad",
        example="WARNING: bad unlock balance detected!",
    ),
    _lockdep(
        "(?P<what>held lock freed)",
        _MISUSE,
        Blame.LOCK_TAKER,
        trigger="WARNING: held",
        example="WARNING: held lock freed!",
    ),
    _lockdep(
        "(?P<what>chain_key collision)",
        _MISUSE,
        trigger="chain_key",
        example="WARNING: chain_key collision",
    ),
    _lockdep(
        ".{1,30} (?P<what>still has locks held)",
        _MISUSE,
        Blame.LOCK_TAKER,
        trigger="still has locks",
        example="WARNING: gizmod/412 still has locks held!",
    ),
    _lockdep(
        "(?P<what>lock held when returning to user space)",
        _MISUSE,
        Blame.LOCK_TAKER,
        trigger="WARNING: lock",
        example="WARNING: lock held when returning to user space!",
    ),
    Header(
        pattern=r"BUG: (?P<what>MAX_\w+ too low!|looking up invalid subclass"
        r"|key \w+ (?:has )?not .*)",
        trigger="BUG:",
        example="BUG: MAX_LOCKDEP_CHAINS too low!",
        kind="lockdep",
        severity="warning",
        title="BUG: {what}",
        blame=Blame.NOBODY,
        family=LOCKDEP,
    ),
    Header(
        pattern=r"BUG: (?P<what>(?:spinlock|rwlock) [a-zA-Z ]{1,30}) on CPU",
        trigger="BUG:",
        example="BUG: spinlock bad magic on CPU#1, gizmoctl/412",
        kind="spinlock",
        title="BUG: {what} in {function}",
        skip="spin_|rwlock|_lock|_unlock",
        family=LOCKDEP,
    ),
    Header(
        pattern=r"BUG: sleeping function called from invalid context",
        trigger="BUG:",
        example="BUG: sleeping function called from invalid context at",
        kind="atomic-sleep",
        severity="warning",
        title="BUG: sleeping function called from invalid context in {function}",
        family=ATOMIC,
    ),
    Header(
        pattern=r"BUG: scheduling while atomic(?:: (?P<comm>\S+)/\d+/0x)?",
        trigger="BUG:",
        example="BUG: scheduling while atomic: gizmod/412/0x00000002",
        kind="atomic-sleep",
        severity="warning",
        title="BUG: scheduling while atomic in {function}",
        skip="schedule",
        family=ATOMIC,
    ),
    Header(
        pattern=r"BUG: (?P<what>scheduling in a non-blocking section|assuming \S+ context)",
        trigger="BUG:",
        example="BUG: scheduling in a non-blocking section: gizmoctl/412/1",
        kind="atomic-sleep",
        severity="warning",
        title="BUG: {what} in {function}",
        skip="schedule|^__cant_",
        family=ATOMIC,
    ),
    Header(
        pattern=r"BUG: using (?P<what>\w+\(\)) in preemptible",
        trigger="BUG:",
        example="BUG: using smp_processor_id() in preemptible [00000000] code: gizmoctl/412",
        kind="preemption",
        severity="warning",
        title="BUG: using {what} in preemptible code in {function}",
        skip="preemption|preempt|debug_|processor_id|this_cpu",
        family=ATOMIC,
    ),
    Header(
        pattern=r"BUG: workqueue leaked (?:lock or atomic|atomic, lock or RCU)",
        trigger="BUG:",
        example="BUG: workqueue leaked atomic, lock or RCU: kworker/1:1[412]",
        kind="preemption",
        severity="warning",
        title="BUG: workqueue leaked lock or atomic in {function}",
        blame=Blame.NAMED,
        family=ATOMIC,
    ),
)
