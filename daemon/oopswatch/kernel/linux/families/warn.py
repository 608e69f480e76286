"""Assertions: WARN, BUG, Rust's panics, and the checks of ZFS and Lustre."""

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.common import ONE_LINE, STACK
from oopswatch.kernel.linux.families.oops import BUG, EXPLAINED, WARN
from oopswatch.kernel.linux.functions import ALLOCATORS, USB_TRANSFERS
from oopswatch.kernel.linux.grammar import either, opt, seq
from oopswatch.kernel.linux.schema import (
    BAD_ACCESS,
    Blame,
    Family,
    Fatal,
    Header,
    Patterns,
    Variant,
)

# Messages that say why the WARN or BUG after them was raised.
PATTERNS: Patterns = {
    shapes.HINT: {
        r"list_(?:add|del) (?:corruption|double add)": "list_del corruption. next->prev should be",
        r"refcount_t: ": "refcount_t: underflow; use-after-free.",
        r"ODEBUG: ": "ODEBUG: free active (active state 0) object type: timer_list hint:",
        r"usercopy: ": "usercopy: Kernel memory exposure attempt detected from SLUB object",
        r"Bad or missing usercopy": "Bad or missing usercopy whitelist?",
        r"detected buffer overflow in": "detected buffer overflow in memcpy",
        r"skbuff: skb_": "skbuff: skb_over_panic: text:ffffffff81a2b410 len:1600 put:1600",
        r"\w+: detected (?:buffer overflow|field-spanning)": "memcpy: detected field-spanning",
        r"kasan: (?:CONFIG_KASAN|GPF could)": "kasan: CONFIG_KASAN_INLINE enabled",
        r"DEBUG_\w+_WARN_ON\(": "DEBUG_LOCKS_WARN_ON(lock->magic != lock)",
        r"kernel tried to execute ": "kernel tried to execute NX-protected page - exploit attempt?",
        r"unable to execute userspace code": "unable to execute userspace code (SMEP?) (uid: 0)",
        r"(?:\w{2,12}: )?[Aa]ssertion failed[: ]": "XFS: Assertion failed: refs > 0, file:",
        r"VERIFY\w*\(.* failed": "VERIFY3(rs_start <= start) failed (8192 <= 4096)",
        r"ASSERT\w*\(.* failed": "ASSERT(refs > 0) failed",
        r"WARN_ON(?:_ONCE)?\(": "WARN_ON(!list_empty(&gizmo->queue))",
        r"LustreError: .*\) ASSERTION\(": (
            "LustreError: 412:0:(gizmo.c:71:gizmo_lock()) ASSERTION( refs > 0 ) failed:"
        ),
        r"Bad mode in \w+ ": "Bad mode in Error handler detected on CPU1",
        r"NETDEV WATCHDOG: ": "NETDEV WATCHDOG: eth0 (e1000e): transmit queue 0 timed out",
        r"do not call blocking ops": "do not call blocking ops when !TASK_RUNNING; state=1",
        r"Kernel attempted to \w+ user page": "Kernel attempted to read user page (20) - exploit",
        r"Unexpected kernel BRK exception": "Unexpected kernel BRK exception at EL1",
        r"(?:sysrq: )?(?:SysRq : )?Trigger a crash": "sysrq: Trigger a crash",
        r"(?:Data|Instruction) bus error, ": "Data bus error, epc == 8012a2b4, ra == 8012a300",
        r"Unhandled prefetch abort": "Unhandled prefetch abort: page domain fault (0x01b) at",
        r"\S{1,16}: Corrupted page table": "gizmod: Corrupted page table at address 7f12a2b41000",
        r"traps: Missing ENDBR": "traps: Missing ENDBR: gizmo_poll+0x0/0x40",
    },
}

RUST = Family(
    name="Rust panic",
    grammar=seq(
        opt(either(shapes.CHATTER, shapes.NAME, shapes.HINT, shapes.INDENTED)), EXPLAINED.grammar
    ),
)

_SOURCE_LINE = r"\S+\.(?:[chS]|rs):\d+"

HEADERS = (
    Header(
        pattern=r"BUG: Dentry .* still in use",
        trigger="BUG:",
        example="BUG: Dentry ffff88801a2b4100{i=c,n=data} still in use (1)",
        kind="warning",
        severity="warning",
        title="BUG: Dentry still in use in unmount",
        blame=Blame.NOBODY,
        family=EXPLAINED,
    ),
    Header(
        pattern=r"VFS: Busy inodes after unmount",
        trigger="Busy inodes",
        example="VFS: Busy inodes after unmount of loop0 (ext4)",
        kind="warning",
        severity="warning",
        title="VFS: Busy inodes after unmount (use-after-free)",
        blame=Blame.NOBODY,
        family=EXPLAINED,
    ),
    Header(
        pattern=r"VFS: Close: file count is (?:0|zero)",
        trigger="file count is",
        example="VFS: Close: file count is 0",
        kind="warning",
        severity="warning",
        title="VFS: Close: file count is zero (use-after-free)",
        blame=Blame.NOBODY,
        family=EXPLAINED,
    ),
    # A fortified function warns with the details, then panics with a BUG.
    Header(
        pattern=r"kernel BUG at lib/string_helpers\.c",
        trigger="BUG at",
        example="kernel BUG at lib/string_helpers.c:1027!",
        kind="fortify",
        title="kernel BUG in {function}",
        family=BUG,
        follows=frozenset({"__fortify_report"}),
    ),
    Header(
        pattern=r"[Kk]ernel BUG at (?P<site>\S+:\d+)?",
        trigger="BUG at",
        example="kernel BUG at drivers/misc/gizmo.c:212!",
        kind="bug",
        title="kernel BUG in {function}",
        family=BUG,
        shape=shapes.BUG_AT,
    ),
    Header(
        pattern=r"BUG at (?P<function>\w+):\d+",
        trigger="BUG at",
        example="BUG at gizmo_check:57",
        kind="bug",
        title="BUG in {function}",
        blame=Blame.NAMED,
        family=STACK,
        needs_body=True,
    ),
    Header(
        pattern=r"WARNING: (?=(?:.{0,40} )?(?P<folder>\w+/\w+)/|)"
        r"(?=(?:.{0,40} )?(?P<site>\S+:\d+) |)"
        rf"(?:CPU: \d+ PID: \d+ at|at {_SOURCE_LINE}|at \w+ \[verbose debug"
        r"|(?:\[.{0,500}\] )?at \S+(?: \[\w+\])?, CPU#"
        rf"|(?:\[.{{0,500}}\] )?{_SOURCE_LINE} at\b)",
        trigger=("WARNING: CPU", "WARNING: at", ", CPU#"),
        example="WARNING: CPU: 1 PID: 412 at mm/slub.c:1127 object_err+0xa1/0x170",
        kind="warning",
        severity="warning",
        title="WARNING in {function}",
        family=WARN,
        shape=shapes.WARN,
    ),
    Header(
        pattern=r"WARNING: kernel stack (?P<what>regs|frame pointer) at .{1,80} has bad "
        r"(?P<value>(?:'\w+' )?value)",
        trigger="WARNING: kernel",
        example="WARNING: kernel stack regs at ffff8801 in sh:7 has bad 'bp' value 0",
        kind="warning",
        severity="warning",
        title="WARNING: kernel stack {what} has bad {value}",
        blame=Blame.NOBODY,
        family=ONE_LINE,
    ),
    Header(
        pattern=r"(?:rust_kernel: )?panicked at (?:'(?P<message>.*)', )?\S+\.rs:\d",
        trigger="panicked at",
        example="rust_kernel: panicked at drivers/misc/gizmo.rs:88:9:",
        kind="rust-panic",
        title="{message} in {function}",
        skip="rust_helper_|rust_begin_unwind|^<?core::",
        family=RUST,
    ),
    Header(
        pattern=r"PANIC at \S+:\d+:(?P<function>\w+)\(\)",
        trigger="PANIC",
        example="PANIC at range_tree.c:436:range_tree_remove_impl()",
        kind="assertion",
        title="PANIC: assertion failed in {function}",
        blame=Blame.NAMED,
        family=STACK,
    ),
    Header(
        pattern=r"L(?:ustre|Net)Error: \d+:\d+:\(\S+:\d+:(?P<function>\w+)\(\)\) LBUG",
        trigger="LBUG",
        example="LustreError: 412:0:(gizmo.c:71:gizmo_lock()) LBUG",
        kind="assertion",
        title="LBUG: assertion failed in {function}",
        blame=Blame.NAMED,
        family=Fatal(name="LBUG", grammar=STACK.grammar, preamble=STACK.preamble),
    ),
    Header(
        pattern=r"PANIC: (?P<what>(?:zfs|\w+: blkptr|blkptr)\b.*)",
        trigger="PANIC",
        example="PANIC: zfs: adding existent segment to range tree",
        kind="assertion",
        title="PANIC: {what}",
        skip="^spl_|vcmn_err",
        family=STACK,
    ),
)


def _warning(
    when: str, title: str, skip: str = "", kind: str = "warning", severity: Severity = "warning"
) -> Variant:
    return Variant(of="warning", when=when, kind=kind, severity=severity, title=title, skip=skip)


VARIANTS = (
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
    _warning(r" __fortify_report\b", "WARNING in {function}", kind="fortify", severity="error"),
    Variant(
        of="warning",
        when=r" watchdog_overflow_callback\b",
        kind="hard-lockup",
        title="BUG: hard lockup in {function}",
        blame=Blame.DISPATCHED,
        alias="stall",
    ),
    _warning(r"lib/kobject\.c", "WARNING: kobject bug in {function}", kind="kobject"),
    _warning(
        r"mm/usercopy\.c", "WARNING: bad usercopy in {function}", kind="usercopy", severity="error"
    ),
    _warning(
        r"kernel/locking/lockdep\.c",
        "WARNING: locking bug in {function}",
        "lock_sock|release_sock",
        "lockdep",
    ),
    _warning(r" proc_register\b", "WARNING: proc registration bug in {function}", "^_*proc_"),
    _warning(
        r" mm/\w+\.c\S* (?:at )?_*kv?malloc", "WARNING: kmalloc bug in {function}", ALLOCATORS
    ),
    _warning(r"mm/vmalloc\.c.* __vmalloc_node", "WARNING: zero-size vmalloc in {function}"),
    _warning(r"urb\.c.* usb_submit_urb", "WARNING in {function}/usb_submit_urb", USB_TRANSFERS),
    Variant(
        of="warning",
        when=r"lib/list_debug\.c",
        kind="list-corruption",
        title="WARNING in {function}",
        alias=BAD_ACCESS,
    ),
    Variant(
        of="bug",
        when=r"lib/list_debug\.c",
        kind="list-corruption",
        title="BUG: corrupted list in {function}",
        alias=BAD_ACCESS,
    ),
    Variant(
        of="bug", when=r"mm/usercopy\.c", kind="usercopy", title="BUG: bad usercopy in {function}"
    ),
    # BUG() raises this trap on x86, and the line that says so may have been lost.
    Variant(
        of="trap",
        when=r":__list_\w+_valid",
        kind="list-corruption",
        title="BUG: corrupted list in {function}",
        alias=BAD_ACCESS,
    ),
    Variant(of="trap", when=r"<0f> 0b", kind="bug", title="kernel BUG in {function}"),
    Variant(of="bug", when=r"fortify_panic", kind="fortify", title="kernel BUG in {function}"),
)
