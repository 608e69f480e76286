"""Every kind of crash: how it starts, which grammar it follows, and how it is titled.

A new kind is a slug in KINDS, a row in HEADERS and a fixture. If its first line holds none of the
scan's triggers, it needs one of those too.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

from oopswatch.kernel.crash import Severity
from oopswatch.kernel.grammars import Grammar
from oopswatch.kernel.shapes import Shape

_SLUGS: dict[Severity, str] = {
    "error": """
        gpf page-fault divide-error trap oops stack-overflow double-fault bug list-corruption
        usercopy fortify bad-page slab-corruption spinlock cfi kasan kmsan kcsan kfence ubsan
        soft-lockup hard-lockup workqueue-lockup panic rust-panic machine-check assertion
        unexpected-reboot
    """,
    "warning": """
        warning refcount odebug kobject lockdep atomic-sleep preemption rcu-stall hung-task
        memory-leak netdev-leak console-silent
    """,
    "notice": "oom allocation-failure hardware-error xid",
}

KINDS: dict[str, Severity] = {
    slug: severity for severity, slugs in _SLUGS.items() for slug in slugs.split()
}
"""Every kind's slug and its severity."""


class Blame(Enum):
    """Where the function to blame is looked for."""

    NOBODY = auto()
    INNERMOST = auto()
    """The header's function, the program counter, then the call trace."""
    NAMED = auto()
    """The report says which."""
    DISPATCHED = auto()
    """The top of the stack is a random sample: take what the nearest dispatcher called."""
    INTERRUPTED = auto()
    """As DISPATCHED, in what the timer interrupt found running."""
    WAITER = auto()
    LOCK_TAKER = auto()
    LOCK_CYCLE = auto()
    EVERY_TRACE = auto()
    ALLOCATOR = auto()


@dataclass(frozen=True, kw_only=True)
class Naming:
    """How a crash is titled."""

    kind: str
    title: str
    """A format: `{function}`, and the groups of the pattern that chose this naming."""
    blame: Blame = Blame.INNERMOST
    skip: str = ""
    """Functions that are machinery for this kind, besides those in machinery.py."""
    alias: str = ""
    """Ties other symptoms to this bug: `bad-access` gives the key `bad-access in f`."""


@dataclass(frozen=True, kw_only=True)
class Header(Naming):
    """The first line of a crash."""

    pattern: str
    grammar: Grammar
    shape: Shape = Shape.HEAD
    needs_body: bool = False
    """Anybody might print such a line: it is a crash only if a kernel dump follows."""
    floats: bool = False
    """It starts with free text, so it cannot tell where an unknown prefix ends."""
    follows: frozenset[str] = frozenset()
    """After a crash of one of these kinds, or in one of these functions, it is part of that."""


@dataclass(frozen=True, kw_only=True)
class Variant(Naming):
    """A more telling name for a crash, chosen by a line other than its header."""

    of: str
    when: str


_BAD_ACCESS = "bad-access"
_ALLOCATORS = "kmalloc|krealloc|slab|kmem|vmalloc|vzalloc"
_FREES = "slab_|kfree|vunmap|vfree"
_USB_TRANSFERS = "usb_(?:start_wait_urb|bulk_msg|interrupt_msg)"
_CIPHERS = r"^_*(?:crypto|aes\w*|xts|cbc|ecb|ctr|gcm|sha\d+|md5|chacha\w*|skcipher)_"
_SOURCE_LINE = r"\S+\.(?:[chS]|rs):\d+"
_OOPS = r"(?:Oops: )?"


def _fault(pattern: str, title: str) -> Header:
    return Header(
        pattern=pattern,
        kind="page-fault",
        title=title + " in {function}",
        alias=_BAD_ACCESS,
        grammar=Grammar.FAULT,
        shape=Shape.FAULT,
    )


def _trap(pattern: str, kind: str, title: str, shape: Shape, alias: str = "") -> Header:
    title += " in {function}"
    return Header(
        pattern=pattern, kind=kind, title=title, alias=alias, grammar=Grammar.DIE, shape=shape
    )


def _lockdep(pattern: str, title: str, blame: Blame = Blame.INNERMOST, skip: str = "") -> Header:
    # "BUG:" and "INFO:" became "WARNING:" in 4.11.
    return Header(
        pattern=rf"(?P<level>WARNING|BUG|INFO|ERR): {pattern}",
        kind="lockdep",
        title=title,
        blame=blame,
        skip=skip,
        grammar=Grammar.LOCKDEP,
    )


def _plain(pattern: str, kind: str, title: str, grammar: Grammar = Grammar.ONE_LINE) -> Header:
    return Header(pattern=pattern, kind=kind, title=title, blame=Blame.NOBODY, grammar=grammar)


def _panic(pattern: str, title: str, blame: Blame = Blame.NOBODY, follows: str = "") -> Header:
    return Header(
        pattern=r"Kernel panic - not syncing: " + pattern,
        kind="panic",
        title="kernel panic: " + title,
        blame=blame,
        grammar=Grammar.PANIC,
        shape=Shape.PANIC,
        follows=frozenset(follows.split()),
    )


_FAULTS = (
    _fault(
        r"(?:BUG: )?(?:[Uu]nable to handle )?[Kk]ernel NULL pointer dereference",
        "BUG: unable to handle kernel NULL pointer dereference",
    ),
    _fault(
        r"Unable to handle kernel access to user memory",
        "BUG: unable to handle kernel access to user memory",
    ),
    _fault(
        r"Unable to handle kernel (?P<access>(?:write to|read from|execute from|execution of)"
        r" [\w -]{1,30} memory)",
        "BUG: unable to handle kernel {access}",
    ),
    _fault(
        r"(?:BUG: [Uu]|(?:CPU \d+ )?U)nable to handle (?:kernel|page fault|(?:unknown )?paging)",
        "BUG: unable to handle kernel paging request",
    ),
    # arm prints these two for user space's faults too, and then no oops follows.
    replace(_fault(r"Unhandled fault(?::| at 0x)", "Unhandled fault"), needs_body=True),
    replace(
        _fault(r"Alignment trap: not handling", "Alignment trap"),
        grammar=Grammar.EXPLAINED,
        needs_body=True,
    ),
    Header(
        pattern=r"BUG: (?:\w+ )?stack guard page was hit",
        kind="stack-overflow",
        title="BUG: stack guard page was hit in {function}",
        blame=Blame.DISPATCHED,
        alias="stack-overflow",
        grammar=Grammar.FAULT,
    ),
    Header(
        pattern=r"Insufficient stack space to handle exception",
        kind="stack-overflow",
        title="kernel stack overflow in {function}",
        blame=Blame.DISPATCHED,
        alias="stack-overflow",
        grammar=Grammar.FAULT,
    ),
    Header(
        pattern=r"Kernel stack overflow\.$",
        kind="stack-overflow",
        title="kernel stack overflow in {function}",
        blame=Blame.DISPATCHED,
        alias="stack-overflow",
        grammar=Grammar.STACK,
    ),
    Header(
        pattern=r"Unhandled (?:32|64)-bit el1\w* (?P<what>\w+) exception",
        kind="oops",
        title="unhandled {what} exception in {function}",
        grammar=Grammar.STACK,
    ),
    Header(
        pattern=r"Division by zero in kernel",
        kind="divide-error",
        title="divide error in {function}",
        skip=r"^_*(?:aeabi_\w*div|u?div|Ldiv0)",
        grammar=Grammar.STACK,
    ),
    Header(
        pattern=r"(?:traps: )?PANIC: double fault",
        kind="double-fault",
        title="PANIC: double fault in {function}",
        grammar=Grammar.FAULT,
    ),
    Header(
        pattern=r"PANIC: early exception",
        kind="oops",
        title="PANIC: early exception in {function}",
        grammar=Grammar.STACK,
    ),
    Header(
        pattern=r"CFI failure at ",
        kind="cfi",
        title="CFI failure in {function}",
        grammar=Grammar.EXPLAINED,
    ),
)

_SANITIZERS = (
    Header(
        pattern=r"BUG: KASAN: (?:double-free|invalid-free)",
        kind="kasan",
        title="KASAN: invalid-free in {function}",
        skip=_FREES,
        alias="invalid-free",
        grammar=Grammar.KASAN,
    ),
    Header(
        pattern=r"BUG: KAS[Aa][Nn]: (?P<what>[\w-]+(?: after free| of bounds access)?)",
        kind="kasan",
        title="KASAN: {what} {access} in {function}",
        alias=_BAD_ACCESS,
        grammar=Grammar.KASAN,
    ),
    Header(
        pattern=r"BUG: KMSAN: kernel-usb-infoleak",
        kind="kmsan",
        title="KMSAN: kernel-usb-infoleak in {function}",
        skip=_USB_TRANSFERS,
        grammar=Grammar.SANITIZER,
    ),
    Header(
        pattern=r"BUG: KMSAN: (?P<what>[\w-]+)",
        kind="kmsan",
        title="KMSAN: {what} in {function}",
        skip=_CIPHERS,
        alias=_BAD_ACCESS,
        grammar=Grammar.SANITIZER,
    ),
    Header(
        pattern=r"BUG: KCSAN: (?P<what>data-race|assert: race) in (?P<function>[\w.]+)"
        r"(?:\+\S+)?(?: \[\w+\])?(?P<other> / \w+)?",
        kind="kcsan",
        title="KCSAN: {what} in {function}{other}",
        blame=Blame.NAMED,
        grammar=Grammar.SANITIZER,
    ),
    Header(
        pattern=r"BUG: KFENCE: (?P<what>invalid free|memory corruption)",
        kind="kfence",
        title="KFENCE: {what} in {function}",
        skip=_FREES,
        grammar=Grammar.SANITIZER,
    ),
    Header(
        pattern=r"BUG: KFENCE: (?P<what>[\w-]+ (?:read|write)|[\w-]+)",
        kind="kfence",
        title="KFENCE: {what} in {function}",
        alias=_BAD_ACCESS,
        grammar=Grammar.SANITIZER,
    ),
    Header(
        pattern=r"UBSAN: Undefined behaviour in",
        kind="ubsan",
        title="UBSAN: undefined-behaviour in {function}",
        grammar=Grammar.UBSAN,
    ),
    Header(
        pattern=r"UBSAN: array-index-out-of-bounds in",
        kind="ubsan",
        title="UBSAN: array-index-out-of-bounds in {function}",
        alias=_BAD_ACCESS,
        grammar=Grammar.UBSAN,
    ),
    Header(
        pattern=r"UBSAN: (?P<what>[\w-]+) in ",
        kind="ubsan",
        title="UBSAN: {what} in {function}",
        grammar=Grammar.UBSAN,
    ),
    *(
        Header(
            pattern=pattern,
            kind="memory-leak",
            title="memory leak in {function}",
            skip="kmemleak|mmap|kmem|slab|alloc|create_object|idr_get|list_lru_init|pcpu_create",
            grammar=grammar,
            shape=shape,
        )
        for pattern, grammar, shape in (
            (r"BUG: memory leak$", Grammar.LEAK, Shape.HEAD),
            (r"unreferenced object ", Grammar.LEAKED_OBJECT, Shape.LEAKED_OBJECT),
        )
    ),
)

_DEADLOCK = "possible deadlock in {function}"
_MISUSE = "{level}: {what} in {function}"
_LOCKING = (
    _lockdep("possible circular locking", _DEADLOCK, Blame.LOCK_CYCLE, "process_one_work"),
    _lockdep("possible recursive locking", _DEADLOCK, Blame.LOCK_TAKER, "process_one_work"),
    _lockdep("possible irq lock inversion", _DEADLOCK, Blame.LOCK_TAKER),
    _lockdep(r"[\w-]+-safe -> [\w-]+-unsafe lock order", _DEADLOCK, Blame.EVERY_TRACE),
    _lockdep("inconsistent lock state", "inconsistent lock state in {function}"),
    _lockdep(
        "suspicious RCU usage", "{level}: suspicious RCU usage in {function}", skip="rcu|kmem|slab"
    ),
    _lockdep("Invalid wait context", "WARNING: locking bug in {function}", skip="lock_sock"),
    _lockdep(
        "trying to register non-static key",
        "INFO: trying to register non-static key in {function}",
        skip="stack|lock",
    ),
    _lockdep(
        "Nested lock was not taken",
        "WARNING: nested lock was not taken in {function}",
        Blame.LOCK_TAKER,
    ),
    _lockdep("(?P<what>bad (?:unlock balance|contention))", _MISUSE, Blame.EVERY_TRACE),
    _lockdep("(?P<what>held lock freed)", _MISUSE, Blame.LOCK_TAKER),
    _lockdep("(?P<what>chain_key collision)", _MISUSE),
    _lockdep(".{1,30} (?P<what>still has locks held)", _MISUSE, Blame.LOCK_TAKER),
    _lockdep("(?P<what>lock held when returning to user space)", _MISUSE, Blame.LOCK_TAKER),
    _plain(
        r"BUG: (?P<what>MAX_\w+ too low!|looking up invalid subclass|key \w+ (?:has )?not .*)",
        "lockdep",
        "BUG: {what}",
        Grammar.LOCKDEP,
    ),
    Header(
        pattern=r"BUG: (?P<what>(?:spinlock|rwlock) [a-zA-Z ]{1,30}) on CPU",
        kind="spinlock",
        title="BUG: {what} in {function}",
        skip="spin_|rwlock|_lock|_unlock",
        grammar=Grammar.LOCKDEP,
    ),
)

_ATOMIC = (
    Header(
        pattern=r"BUG: sleeping function called from invalid context",
        kind="atomic-sleep",
        title="BUG: sleeping function called from invalid context in {function}",
        grammar=Grammar.ATOMIC,
    ),
    Header(
        pattern=r"BUG: scheduling while atomic",
        kind="atomic-sleep",
        title="BUG: scheduling while atomic in {function}",
        skip="schedule",
        grammar=Grammar.ATOMIC,
    ),
    Header(
        pattern=r"BUG: (?P<what>scheduling in a non-blocking section|assuming \S+ context)",
        kind="atomic-sleep",
        title="BUG: {what} in {function}",
        skip="schedule|^__cant_",
        grammar=Grammar.ATOMIC,
    ),
    Header(
        pattern=r"BUG: using (?P<what>\w+\(\)) in preemptible",
        kind="preemption",
        title="BUG: using {what} in preemptible code in {function}",
        skip="preemption|preempt|debug_|processor_id|this_cpu",
        grammar=Grammar.ATOMIC,
    ),
    Header(
        pattern=r"BUG: workqueue leaked (?:lock or atomic|atomic, lock or RCU)",
        kind="preemption",
        title="BUG: workqueue leaked lock or atomic in {function}",
        blame=Blame.NAMED,
        grammar=Grammar.ATOMIC,
    ),
)

_STALLS = (
    Header(
        pattern=r"(?:(?:NMI )?watchdog: )?BUG: soft lockup",
        kind="soft-lockup",
        title="BUG: soft lockup in {function}",
        blame=Blame.DISPATCHED,
        alias="stall",
        grammar=Grammar.LOCKUP,
    ),
    Header(
        pattern=r"(?:(?:NMI )?watchdog: )?(?:CPU ?\d+:? )?(?:Watchdog |self-)?detected hard LOCKUP",
        kind="hard-lockup",
        title="BUG: hard lockup in {function}",
        blame=Blame.DISPATCHED,
        alias="stall",
        grammar=Grammar.LOCKUP,
        follows=frozenset({"watchdog_overflow_callback"}),
    ),
    # Before 4.4, a hard lockup was a mere message of a WARN or a panic.
    Header(
        pattern=r"Kernel panic - not syncing: Watchdog detected hard LOCKUP",
        kind="hard-lockup",
        title="BUG: hard lockup in {function}",
        blame=Blame.DISPATCHED,
        alias="stall",
        grammar=Grammar.PANIC,
        shape=Shape.PANIC,
    ),
    Header(
        pattern=r"(?:rcu: )?INFO: rcu\w* (?:self-)?detected (?:expedited )?stall",
        kind="rcu-stall",
        title="INFO: rcu detected stall in {function}",
        blame=Blame.INTERRUPTED,
        alias="stall",
        grammar=Grammar.RCU_STALL,
    ),
    Header(
        pattern=r"INFO: task .{1,40} can't die for more than",
        kind="hung-task",
        title="INFO: task can't die in {function}",
        blame=Blame.WAITER,
        alias="hang",
        grammar=Grammar.HUNG_TASK,
    ),
    # A task's name can hold a newline, which cuts this header in two.
    Header(
        pattern=r"(?:INFO: task )?.{0,16}:\d+ blocked (?:in I/O wait )?for more than\b",
        kind="hung-task",
        title="INFO: task hung in {function}",
        blame=Blame.WAITER,
        alias="hang",
        grammar=Grammar.HUNG_TASK,
        floats=True,
    ),
    _plain(r"BUG: workqueue lockup", "workqueue-lockup", "BUG: workqueue lockup"),
    _plain(
        r"unregister_netdevice: waiting for \S+ to become free",
        "netdev-leak",
        "unregister_netdevice: waiting for DEV to become free",
    ),
)

_MEMORY = (
    Header(
        pattern=r"BUG: Bad page state",
        kind="bad-page",
        title="BUG: Bad page state in {function}",
        blame=Blame.ALLOCATOR,
        skip="bad_page|free_|_free|check_new_page|post_alloc_hook|prep_new_page|page_(?:owner|pool)",
        grammar=Grammar.SLAB,
    ),
    Header(
        pattern=r"BUG: Bad page (?P<what>map|cache)",
        kind="bad-page",
        title="BUG: Bad page {what}",
        skip="bad_pte|bad_page|vm_normal_",
        grammar=Grammar.SLAB,
    ),
    Header(
        pattern=r"pagealloc: (?P<what>memory corruption|single bit error)",
        kind="bad-page",
        title="pagealloc: {what}",
        blame=Blame.NOBODY,
        grammar=Grammar.STACK,
    ),
    _plain(r"BUG: Bad rss-counter state", "bad-page", "BUG: Bad rss-counter state"),
    _plain(
        r"BUG: non-zero (?P<what>\w+) on freeing mm",
        "bad-page",
        "BUG: non-zero {what} on freeing mm",
    ),
    # KASAN before 4.7 printed such a line inside its own report.
    Header(
        pattern=r"BUG \S+ \((?:Not tainted|Tainted: [\w ]{1,30})\): (?!kasan)(?P<what>[^:]+)",
        kind="slab-corruption",
        title="BUG: {what} in {function}",
        skip="check_bytes|check_valid|(?:object|slab)_err|debug_processing|free_to_partial",
        grammar=Grammar.SLAB,
    ),
    Header(
        pattern=r"INFO: (?P<what>Allocated|Freed) in \S+ age=",
        kind="slab-corruption",
        title="INFO: {what} in {function}",
        grammar=Grammar.SLAB,
        shape=Shape.SLAB_TRACK,
    ),
    _plain(
        r"BUG: Dentry .* still in use",
        "warning",
        "BUG: Dentry still in use in unmount",
        Grammar.EXPLAINED,
    ),
    _plain(
        r"VFS: Busy inodes after unmount",
        "warning",
        "VFS: Busy inodes after unmount (use-after-free)",
        Grammar.EXPLAINED,
    ),
    _plain(
        r"VFS: Close: file count is (?:0|zero)",
        "warning",
        "VFS: Close: file count is zero (use-after-free)",
        Grammar.EXPLAINED,
    ),
)

_ASSERTIONS = (
    # A fortified function warns with the details, then panics with a BUG.
    Header(
        pattern=r"kernel BUG at lib/string_helpers\.c",
        kind="fortify",
        title="kernel BUG in {function}",
        grammar=Grammar.BUG,
        follows=frozenset({"__fortify_report"}),
    ),
    Header(
        pattern=r"[Kk]ernel BUG at ",
        kind="bug",
        title="kernel BUG in {function}",
        grammar=Grammar.BUG,
        shape=Shape.BUG_AT,
    ),
    Header(
        pattern=rf"WARNING: (?:CPU: \d+ PID: \d+ at|at {_SOURCE_LINE}|at \w+ \[verbose debug"
        rf"|(?:\[.{{0,500}}\] )?{_SOURCE_LINE} at\b)",
        kind="warning",
        title="WARNING in {function}",
        grammar=Grammar.WARN,
        shape=Shape.WARN,
    ),
    _plain(
        r"WARNING: kernel stack (?P<what>regs|frame pointer) at .{1,80} has bad "
        r"(?P<value>(?:'\w+' )?value)",
        "warning",
        "WARNING: kernel stack {what} has bad {value}",
    ),
    Header(
        pattern=r"(?:rust_kernel: )?panicked at (?:'(?P<message>.*)', )?\S+\.rs:\d",
        kind="rust-panic",
        title="{message} in {function}",
        skip="rust_helper_|rust_begin_unwind|^<?core::",
        grammar=Grammar.RUST,
    ),
    Header(
        pattern=r"PANIC at \S+:\d+:(?P<function>\w+)\(\)",
        kind="assertion",
        title="PANIC: assertion failed in {function}",
        blame=Blame.NAMED,
        grammar=Grammar.STACK,
    ),
    Header(
        pattern=r"PANIC: (?P<what>(?:zfs|\w+: blkptr|blkptr)\b.*)",
        kind="assertion",
        title="PANIC: {what}",
        skip="^spl_|vcmn_err",
        grammar=Grammar.STACK,
    ),
)

# die() prints "<what>: <code> [#<count>]", and "Oops: " before it on x86 since 6.10.
_DIES = (
    _trap(
        _OOPS + r"general protection fault(?:,|: \d)",
        "gpf",
        "general protection fault",
        Shape.HEAD,
        _BAD_ACCESS,
    ),
    _trap(_OOPS + r"stack segment: .*\[#", "gpf", "stack segment fault", Shape.HEAD, _BAD_ACCESS),
    _trap(_OOPS + r"divide[ _]error: .*\[#", "divide-error", "divide error", Shape.HEAD),
    _trap(_OOPS + r"invalid opcode: .*\[#", "trap", "invalid opcode", Shape.TRAP),
    _trap(_OOPS + r"double fault: .*\[#", "double-fault", "PANIC: double fault", Shape.DIE),
    _trap(
        _OOPS + r"(?:[Kk]ernel stack overflow|stack guard page).*\[#",
        "stack-overflow",
        "kernel stack overflow",
        Shape.DIE,
    ),
    _trap(r"Internal error: Oops - BUG.*\[#", "bug", "kernel BUG", Shape.TRAP),
    _trap(r"(?:Kernel (?:BUG|bug detected)|Oops - BUG) ?\[#", "bug", "kernel BUG", Shape.TRAP),
    _trap(r"Oops: Machine check.*\[#", "machine-check", "machine check", Shape.DIE),
    _trap(r"Internal error: .*\[#\d", "oops", "Internal error", Shape.DIE, _BAD_ACCESS),
    _trap(r"(?:Oops: )?Oops(?:: [0-9a-f]{4}[^\[]*| ?)\[#\d", "oops", "Oops", Shape.DIE),
    Header(
        pattern=_OOPS
        + r"(?P<what>[A-Za-z][^:\[,]{1,80}+)(?:[:,][^\[]{0,100}+)?\[#\d+\](?::|$| [A-Z])",
        kind="oops",
        title="{what} in {function}",
        grammar=Grammar.DIE,
        shape=Shape.DIE,
        needs_body=True,
        floats=True,
    ),
)

_ANY_KIND = " ".join(slug for slug, severity in KINDS.items() if severity != "notice")
_PANICS = (
    _panic(
        r"(?P<what>(?:[^:]{1,40}: ){0,2}(?:Fatal exception|Aiee, killing|panic_on_\w+ set"
        r"|(?:kasan|kmsan|kfence)\.\w+\S* set|Machine halted|(?:Oopsed|system warned) too often"
        r"|bad mode|Unhandled exception).*)",
        "{what}",
        follows=_ANY_KIND,
    ),
    _panic(r"(?P<what>hung_task: .*)", "{what}", follows=_ANY_KIND),
    _panic(
        r"(?P<what>softlockup: .*|Hard LOCKUP|RCU Stall)",
        "{what}",
        follows=_ANY_KIND,
    ),
    _panic(r"scheduling while atomic", "scheduling while atomic", follows="atomic-sleep"),
    _panic(r"[Kk]ernel stack overflow", "kernel stack overflow", follows="stack-overflow"),
    _panic(
        r"(?P<what>\w+ stack guard hit|Corrupt kernel stack)", "{what}", follows="stack-overflow"
    ),
    _panic(
        r"(?P<what>[\w ]{0,20}[Mm]achine check|Asynchronous SError|Fatal hardware error"
        r"|Failed kernel mode recovery|Timeout: (?:Not all CPUs|MCA synchronization))",
        "{what}",
        follows="machine-check",
    ),
    _panic(r"stack-protector: ", "stack is corrupted in {function}", Blame.INNERMOST),
    _panic(r"corrupted stack end", "corrupted stack end in {function}", Blame.DISPATCHED),
    _panic(r"(?P<what>Attempted to kill [^!]{1,20}!|Couldn't open N_TTY ldisc)", "{what}"),
    _panic(r"?(?P<what>.*)", "{what}"),
    # A panic's last line repeats its first, which may have been missed.
    Header(
        pattern=r"---\[ end Kernel panic - not syncing: (?P<what>.*?)(?: \]---)?$",
        kind="panic",
        title="kernel panic: {what}",
        blame=Blame.NOBODY,
        grammar=Grammar.ONE_LINE,
        shape=Shape.PANIC_END,
        follows=frozenset(_ANY_KIND.split()),
    ),
)

_HARDWARE_AND_NOTICES = (
    # Each CPU that the exception reached reports it.
    Header(
        pattern=r"(?:mce: )?\[Hardware Error\]: CPU \d+: Machine Check Exception: \w+ "
        r"Bank (?P<number>\d+)",
        kind="machine-check",
        title="machine check exception in bank {number}",
        blame=Blame.NOBODY,
        grammar=Grammar.MACHINE_CHECK,
        follows=frozenset({"machine-check"}),
    ),
    Header(
        pattern=r"SError Interrupt on CPU",
        kind="machine-check",
        title="SError interrupt in {function}",
        grammar=Grammar.STACK,
    ),
    Header(
        pattern=r"(?:mce: |\{\d+\})?\[Hardware Error\]: ",
        kind="hardware-error",
        title="hardware error",
        blame=Blame.NOBODY,
        grammar=Grammar.MACHINE_CHECK,
        shape=Shape.HARDWARE_ERROR,
    ),
    _plain(r"EDAC MC\d+: \d+ CE memory ", "hardware-error", "corrected memory error"),
    _plain(r"EDAC MC\d+: \d+ UE memory ", "machine-check", "uncorrected memory error"),
    _plain(r"NVRM: Xid \([^)]{1,30}\): (?P<number>\d+)", "xid", "NVIDIA Xid {number}"),
    Header(
        pattern=r".{1,16} invoked oom-killer:",
        kind="oom",
        title="OOM kill",
        blame=Blame.NOBODY,
        grammar=Grammar.OUT_OF_MEMORY,
        floats=True,
    ),
    Header(
        pattern=r"(?:(?:Memory cgroup o|O)ut of memory[^:]{0,30}: Kill(?:ed)?|Killed)"
        r" process \d+ \(",
        kind="oom",
        title="OOM kill",
        blame=Blame.NOBODY,
        grammar=Grammar.ONE_LINE,
        shape=Shape.OOM_KILL,
    ),
    Header(
        pattern=r".{1,16}: (?P<what>(?:page|vmalloc:) allocation failure|vmalloc error)",
        kind="allocation-failure",
        title="{what} in {function}",
        skip=_ALLOCATORS,
        grammar=Grammar.OUT_OF_MEMORY,
        floats=True,
    ),
)

_UNKNOWN = tuple(
    Header(
        pattern=rf"(?P<what>(?:{alarm}): .+)",
        kind=kind,
        title="{what}",
        grammar=Grammar.UNKNOWN,
        needs_body=True,
        floats=True,
    )
    for alarm, kind in (("BUG|PANIC", "bug"), ("WARNING", "warning"))
)

HEADERS: tuple[Header, ...] = (
    *_FAULTS,
    *_SANITIZERS,
    *_LOCKING,
    *_ATOMIC,
    *_STALLS,
    *_MEMORY,
    *_ASSERTIONS,
    *_PANICS,
    *_HARDWARE_AND_NOTICES,
    *_DIES,
    *_UNKNOWN,
)
"""In order: the first to match a line decides."""

HEADLESS = Naming(kind="oops", title="unknown crash in {function}")
"""For a dump that ends as an oops or a WARN does, but whose first lines were not seen."""


def _warning(when: str, title: str, skip: str = "", kind: str = "warning") -> Variant:
    return Variant(of="warning", when=when, kind=kind, title=title, skip=skip)


VARIANTS: tuple[Variant, ...] = (
    _warning(
        r"lib/debugobjects\.c",
        "WARNING: ODEBUG bug in {function}",
        "debug_|rcu|hrtimer_|timer_|work_|percpu_|vunmap|vfree|__free_|kobject_",
        "odebug",
    ),
    _warning(
        r"lib/refcount\.c|refcount_error_report",
        "WARNING: refcount bug in {function}",
        "refcount",
        "refcount",
    ),
    _warning(r" __fortify_report\b", "WARNING in {function}", kind="fortify"),
    Variant(
        of="warning",
        when=r" watchdog_overflow_callback\b",
        kind="hard-lockup",
        title="BUG: hard lockup in {function}",
        blame=Blame.DISPATCHED,
        alias="stall",
    ),
    _warning(r"lib/kobject\.c", "WARNING: kobject bug in {function}", kind="kobject"),
    _warning(r"mm/usercopy\.c", "WARNING: bad usercopy in {function}", kind="usercopy"),
    _warning(
        r"kernel/locking/lockdep\.c",
        "WARNING: locking bug in {function}",
        "lock_sock|release_sock",
        "lockdep",
    ),
    _warning(r" proc_register\b", "WARNING: proc registration bug in {function}", "^_*proc_"),
    _warning(
        r" mm/\w+\.c\S* _*kv?malloc",
        "WARNING: kmalloc bug in {function}",
        _ALLOCATORS,
    ),
    _warning(r"mm/vmalloc\.c.* __vmalloc_node", "WARNING: zero-size vmalloc in {function}"),
    _warning(r"urb\.c.* usb_submit_urb", "WARNING in {function}/usb_submit_urb", _USB_TRANSFERS),
    Variant(
        of="warning",
        when=r"lib/list_debug\.c",
        kind="list-corruption",
        title="WARNING in {function}",
        alias=_BAD_ACCESS,
    ),
    Variant(
        of="bug",
        when=r"lib/list_debug\.c",
        kind="list-corruption",
        title="BUG: corrupted list in {function}",
        alias=_BAD_ACCESS,
    ),
    Variant(
        of="bug", when=r"mm/usercopy\.c", kind="usercopy", title="BUG: bad usercopy in {function}"
    ),
    Variant(of="bug", when=r"fortify_panic", kind="fortify", title="kernel BUG in {function}"),
    Variant(
        of="oom",
        when=r"Kill(?:ed)? process \d+ \((?P<what>[^)]{1,16})\)",
        kind="oom",
        title="OOM kill of {what}",
        blame=Blame.NOBODY,
    ),
)

_STALL_KINDS = frozenset({"soft-lockup", "hard-lockup", "rcu-stall", "hung-task"})

ASIDES: dict[Shape, tuple[Grammar, str, frozenset[str]]] = {
    Shape.OTHER_CPU: (Grammar.OTHER_CPU, "another CPU's stack", _STALL_KINDS | {"panic"}),
    Shape.TASK_STATE: (Grammar.TASK, "a task's stack", frozenset({"rcu-stall"})),
    Shape.ALL_LOCKS: (Grammar.LOCKS, "held locks", _STALL_KINDS),
    Shape.ALL_WORKQUEUES: (Grammar.WORKQUEUES, "workqueues", frozenset({"workqueue-lockup"})),
    Shape.MEM_INFO: (Grammar.MEM_INFO, "Mem-Info", frozenset()),
    Shape.ASIDE: (Grammar.STACK, "a stack dump", frozenset()),
}
"""Dumps that are no crash: their grammar, their name, and the kinds that they are part of."""
