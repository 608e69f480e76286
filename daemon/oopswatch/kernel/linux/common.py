"""The lines and the pieces of grammar that most families share, from Linux 3.x to 7.x."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch import ARCHITECTURES
from oopswatch.kernel.linux.arch.pieces import CODE
from oopswatch.kernel.linux.grammar import Grammar, either, many, odd, opt, rare, seq, usual
from oopswatch.kernel.linux.schema import WORD, Family, Patterns

TRIGGERS = (
    "---[ end trace",
    "Linux version",
    "Restarting system",
    "Power down",
    "System halted",
    "Starting new kernel",
    "systemd-shutdown",
    "Oops#",
    "Panic#",
    "Emergency#",
    "Shutdown#",
    "Unknown#",
)
"""What the scan looks for to find an end marker, a boot, a shutdown or a part of a pstore dump."""

PATTERNS: Patterns = {
    shapes.CODE: {
        r"Code: ": "Code: 1101 e822 ec06 1000 e426 (651c) 84aa c789",
    },
    shapes.BYTES: {
        r"<?[0-9a-f]{2}>?(?: <?[0-9a-f]{2}>?)*+$": "00 0b 16 21 2c 37 42 4d 58 63",
    },
    shapes.TRACE: {
        r"Call [Tt]race(?: [A-Z]+)?:": "Call Trace:",
    },
    shapes.TASK_OPEN: {
        r"<TASK>$": "<TASK>",
    },
    shapes.TASK_CLOSE: {
        r"</TASK>$": "</TASK>",
    },
    shapes.TASK: {
        # 6.12 prints the UID, and 6.1 does not (lib/dump_stack.c).
        r"CPU: \d+ (?:UID: \d+ )?PID: ": "CPU: 0 PID: 97 Comm: sh Not tainted 6.1.55 #1",
        r"Pid: \d+, comm: ": "Pid: 412, comm: gizmod Not tainted 3.2.0 #1",
        r"CPU: \d+ +(?:Not t|T)ainted": "CPU: 1    Not tainted  (3.4.0 #1)",
    },
    shapes.HARDWARE: {
        r"Hardware name: ": "Hardware name: Generic DT based system",
    },
    shapes.TAINT: {
        r"Tainted: \[": "Tainted: [O]=OOT_MODULE",
    },
    shapes.TASK_DETAIL: {
        r"Workqueue: ": "Workqueue: events gizmo_work",
        rf"task: {WORD}": "task: ffff880036a58000 ti: ffff880036a60000 task.ti: ffff880036a60000",
        r"Process .{1,20} \(pid: ": "Process sh (pid: 97, stack limit = 0x5c1e2a77)",
        r"Stopper: ": "Stopper: multi_cpu_stop+0x0/0x230 <- stop_machine_cpuslocked+0x188/0x1e0",
        r"Sched_ext: ": "Sched_ext: simple (enabled+all)",
        r"Stack guard": "Stack guard page was hit",
    },
    shapes.MODULES: {
        r"Modules linked in:": "Modules linked in: gizmo(OE) ext4 mbcache jbd2",
    },
    shapes.UNLOADED_MODULES: {
        r"Unloaded tainted modules:": "Unloaded tainted modules: gizmo(E):1",
    },
    shapes.DEBUGGER: {
        r'PANIC: "': 'PANIC: "Oops: 0002 [#1] SMP" (check log for details)',
        r"RIP: \w{16} +RSP: ": "RIP: ffffffff81a2b410  RSP: ffffc900004bfe70  RFLAGS: 00010046",
    },
    shapes.FTRACE: {
        r"Dumping ftrace buffer:": "Dumping ftrace buffer:",
        r"\(ftrace buffer empty\)": "(ftrace buffer empty)",
    },
    shapes.VERSION: {
        r"Not tainted \S+ #": "Not tainted 4.4.0-21-generic #37-Ubuntu",
        r"Tainted: [GP]": "Tainted: G        W          6.1.0 #1",
        r"\S+ #\d\S* (?:Not tainted|Tainted:)": "6.12.4 #1 Not tainted",
    },
    shapes.CUT: {
        r"-+\[ cut here \]": "------------[ cut here ]------------",
    },
    shapes.END: {
        r"---\[ end trace": "---[ end trace 0000000000000000 ]---",
    },
    shapes.RULE: {
        r"={20,}$": "=============================",
    },
    shapes.AFTERMATH: {
        r"note: .{1,30}\] exited with": "note: busybox[34] exited with irqs disabled",
        r"Disabling lock debugging": "Disabling lock debugging due to kernel taint",
        r"Fixing recursive fault": "Fixing recursive fault but reboot is needed!",
        r"BUG: Bad page \w+: \d+ messages suppressed": (
            "BUG: Bad page state: 12 messages suppressed"
        ),
    },
    shapes.BOOT: {
        r"Linux version \d": "Linux version 6.12.4 (build@host) (gcc 12.2.0) #1 SMP",
    },
    shapes.SHUTDOWN: {
        r"(?:reboot: )?(?:Restarting system|Power down|System halted)": "reboot: Power down",
        r"systemd-shutdown\[": "systemd-shutdown[1]: Syncing filesystems and block devices.",
        r"(?:kexec(?:_core)?: )?Starting new kernel": "kexec_core: Starting new kernel",
    },
    shapes.PSTORE_PART: {
        r"(?:Oops|Panic|Emergency|Shutdown|Unknown)#\d+ Part\d+$": "Panic#1 Part1",
    },
    shapes.DROPPED: {
        r"\*\* \d+ printk messages dropped": "** 12 printk messages dropped **",
        r"Lost \d+ message": "Lost 12 message(s)!",
    },
    shapes.REPLAY: {
        r"\*\* replaying previous printk": "** replaying previous printk message **",
    },
    shapes.NUMBERS: {
        r"\d{1,7}(?: \d{1,7})*+$": "0 0",
    },
    shapes.MEMORY: {
        r"Stack ?:": "Stack: (0xe0a21ee8 to 0xe0a22000)",
        r"(?:[0-9a-f]{4,16}:? +)?[<(]?[0-9a-fX]{8,16}[>)]?(?: +[<(]?[0-9a-fX]{8,16}[>)]?)*+$": (
            "0000000000000004 0000000000000000 0000000082a1c000 0000000000000002"
        ),
        r"[#*>]?[0-9a-f]{16}: \w{4,12}\s": ">000003ff7fd0a13e: e31020000004\tlg\t%r1,0(%r2)",
        # Android's kernels show the memory that each register points to.
        r"(?:PC|LR|SP|IP|FP|[XR]\d\d?) ?: 0x[0-9a-f]+:$": "X19: 0xffffffc13ba1ca80:",
        r"[0-9a-f]{4}:?(?: +[0-9a-f?*]{8})++$": "ef80  ???????? ???????? 34a1c000 ffffffc1",
        r"\.\.\.$": "...",
    },
}

MODULES = seq(shapes.MODULES, many(shapes.MODULE_NAMES), opt(shapes.UNLOADED_MODULES))
TASK = seq(shapes.TASK, opt(shapes.TAINT), usual(shapes.HARDWARE), many(shapes.TASK_DETAIL))
IRQ_STAMPS = many(shapes.IRQ_STAMP)
LOCK = seq(shapes.LOCK, opt(shapes.MEMORY), many(seq(shapes.LOCK_PIECE, opt(shapes.NAME))))
HELD_LOCKS = opt(shapes.LOCKS_HELD, many(LOCK))

REGISTERS = either(*(each.registers for each in ARCHITECTURES))
AFTER_REGISTERS = many(shapes.TASK_DETAIL, shapes.MEMORY)
LAST_BRANCH = odd(shapes.LAST_BRANCH, either(shapes.FRAME, shapes.ADDRESS, shapes.BOTTOM))

STORED_TRACE = seq(
    many(shapes.FRAME, shapes.ADDRESS, odd(shapes.GUESS)), usual(shapes.BOTTOM), opt(shapes.BOTTOM)
)
"""A stack that was saved earlier, such as where memory was freed."""

_INTERRUPTED = either(*(each.interrupted for each in ARCHITECTURES if each.interrupted))
_ENTRY_STATE = either(*(each.entry_state for each in ARCHITECTURES if each.entry_state))
_FRAMES = seq(
    opt(shapes.TASK_OPEN),
    many(shapes.FRAME, shapes.GUESS, shapes.ADDRESS, _INTERRUPTED, shapes.TASK_OPEN),
    either(shapes.BOTTOM, odd(shapes.TASK_CLOSE)),
    many(shapes.GUESS, shapes.ADDRESS, shapes.BOTTOM, odd(shapes.FRAME)),
    opt(_ENTRY_STATE),
    opt(shapes.TASK_CLOSE),
)
CALL_TRACE = seq(shapes.TRACE, _FRAMES)

DUMP_STACK = seq(TASK, many(shapes.MEMORY), CALL_TRACE)
SHOW_REGS = seq(TASK, rare(MODULES), REGISTERS, AFTER_REGISTERS, CALL_TRACE, rare(CODE))
SHOW_TASK = seq(shapes.TASK_STATE, many(shapes.TASK_DETAIL, shapes.MEMORY), CALL_TRACE)
CPU_STACK = seq(TASK, opt(REGISTERS), AFTER_REGISTERS, CALL_TRACE, rare(CODE))
"""What either dump_stack() or show_regs() prints."""
ANY_DUMP = seq(opt(MODULES), either(CPU_STACK, odd(CALL_TRACE)), rare(opt(MODULES), shapes.END))


def registers_and_trace(registers: Grammar, *between: Grammar) -> Grammar:
    """Registers, some other lines, then a call trace, which may have no heading."""
    headed = seq(registers, *between, shapes.TRACE)
    unheaded = either(*(each.registers for each in ARCHITECTURES if each.omits_trace_heading))
    return seq(either(headed, odd(unheaded, *between)), _FRAMES)


ONE_LINE = Family(name="one line", grammar=seq())
STACK = Family(
    name="message and stack",
    grammar=seq(opt(shapes.ASIDE), ANY_DUMP),
    preamble=frozenset({shapes.HINT}),
    reporters=r"_*should_fail",
)
