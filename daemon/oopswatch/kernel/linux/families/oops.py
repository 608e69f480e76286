"""Oopses: faults and traps that end in die()."""

from dataclasses import replace

from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.arch import ARCHITECTURES
from oopswatch.kernel.linux.arch.pieces import CODE
from oopswatch.kernel.linux.common import STACK
from oopswatch.kernel.linux.grammar import block, either, many, odd, opt, rare, seq, usual
from oopswatch.kernel.linux.schema import (
    BAD_ACCESS,
    Blame,
    Family,
    Fatal,
    Header,
    Oops,
    Patterns,
    StackStart,
)
from oopswatch.kernel.linux.shapes import Shape

PATTERNS: Patterns = {
    shapes.PAGE_TABLE: {
        r"P(?:4D|UD|MD|TE) \w+": "P4D 100067 PUD 0",
        r", \*?p(?:4d|ud|md|te)=": ", *pmd=00000000",
        r"BAD$": "BAD",
    },
    shapes.FAULT_DETAIL: {
        r"#PF": "#PF: error_code(0x0000) - not-present page",
        r"PGD \w+": "PGD 1f32067 PUD 0",
        r"IP: ": "IP: [<ffffffffa0241034>] gizmo_flush+0x4/0x30 [gizmo]",
        r"\*pd(?:e|pt) = ": "*pde = 00000000",
        r"pgd = ": "pgd = c0004000",
        r"\[\w{8,16}\] (?:\*?pgd|\w+ )": "[00000008] *pgd=00000000",
        r"Thread overran stack": "Thread overran stack, or stack corrupted",
        r"(?:Access size|SSE|SF) = ": "SSE = 0, SRT = 2",
        r"(?:Mem|Data) abort info:": "Data abort info:",
        r"(?:ESR|EC|SET|EA|FSC|ISV|CM|GCS) = ": "CM = 0, WnR = 0, TnD = 0, TagAccess = 0",
        r"\w+ pgtable: ": "user pgtable: 4k pages, 48-bit VAs, pgdp=0000000043a1c000",
        r"Exception class = ": "Exception class = DABT (current EL), IL = 32 bits",
        r"NON-RESUMABLE ERROR: (?!Reporting)": "NON-RESUMABLE ERROR: type [precise nonresumable]",
        r"Faulting instruction address": "Faulting instruction address: 0xc000000000a41c28",
        r"Failing address: ": "Failing address: 000003ffdead0000 TEID: 000003ffdead0803",
        r"AS:\w+ ": "AS:0000000001d5c007 R3:0000000000000024",
        r"Fault in \w+ (?:space )?mode": "Fault in home space mode while using kernel ASCE.",
        r"Current \S+ pgtable": "Current gizmod pgtable: 4K pagesize, 39-bit VAs",
        r"(?:ESR|FAR): 0x": "ESR: 0x96000047 -- DABT (current EL)",
        r"(?:Task|IRQ|Overflow) stack: ": (
            "Task stack:     [0xffff800012340000..0xffff800012344000]"
        ),
    },
    shapes.DIE_DETAIL: {
        r"KASAN: (?:null-ptr|probably|maybe)": "KASAN: null-ptr-deref in range",
        r"(?:[LB]E )?(?:PAGE_SIZE=|SMP(?!:)|PREEMPT)\b": "LE PAGE_SIZE=64K MMU=Radix SMP",
        r"CPU \d+$": "CPU 1",
        r"last sysfs file: ": "last sysfs file: /sys/class/net/eth0/carrier",
        r"(?:DEBUG_PAGEALLOC|KASAN|(?:NO)?PTI)(?: [A-Z_]+)*$": "DEBUG_PAGEALLOC KASAN",
    },
}

_BEFORE_DIE = many(shapes.FAULT_DETAIL, shapes.PAGE_TABLE, odd(shapes.DIE_DETAIL))
_END = seq(
    usual(common.MODULES),
    many(shapes.FTRACE),
    opt(shapes.FAULT_CR2),
    rare(CODE),
    many(shapes.LAST_IP, shapes.FAULT_CR2, shapes.LOCKS_HELD, shapes.CONTEXT, shapes.AFTERMATH),
    shapes.END,
    opt(either(*(each.after_oops for each in ARCHITECTURES if each.after_oops))),
    many(shapes.AFTERMATH),
)
_AFTER_DIE = seq(
    many(shapes.DIE_DETAIL, shapes.FTRACE),
    rare(common.MODULES),
    # arm64 printed `Process name (pid: ...)` before the task's line, as in 4.19.
    rare(shapes.TASK_DETAIL),
    common.TASK,
    common.registers_and_trace(
        common.REGISTERS, rare(common.MODULES), common.AFTER_REGISTERS, rare(CODE)
    ),
    # Samsung's kernels print the stack's contents, then the trace again.
    rare(block(shapes.MEMORY), common.CALL_TRACE),
    either(
        _END,
        # s390 panics before it prints an end marker.
        odd(common.LAST_BRANCH, opt(common.HELD_LOCKS, shapes.END)),
        *(each.oops_ending for each in ARCHITECTURES if each.oops_ending),
    ),
)
_AFTER_WARN = seq(
    many(shapes.HINT),
    rare(shapes.HARDWARE),
    common.MODULES,
    common.TASK,
    # s390 prints the code before the trace, and powerpc after it.
    common.registers_and_trace(usual(common.REGISTERS), common.AFTER_REGISTERS, rare(CODE)),
    rare(CODE),
    many(shapes.IRQ_STAMP, shapes.CONTEXT, common.LAST_BRANCH, shapes.LOCKS_HELD, shapes.LOCK),
    shapes.END,
)

FAULT = Oops(
    name="fault",
    grammar=seq(_BEFORE_DIE, shapes.DIE, _AFTER_DIE),
    preamble=frozenset({shapes.FAULT_CUT, shapes.HINT}),
)
DIE = Oops(name="die", grammar=_AFTER_DIE, preamble=frozenset({shapes.HINT}))
FATAL_TRAP = Fatal(name="fatal trap", grammar=seq(many(shapes.FAULT_DETAIL), common.ANY_DUMP))
BUG = Oops(
    name="BUG",
    grammar=seq(either(shapes.TRAP, odd(shapes.DIE)), _AFTER_DIE),
    preamble=frozenset({shapes.CUT, shapes.HINT, shapes.PAGE}),
    stack_start=StackStart.TRAP,
)
WARN = Family(
    name="WARN",
    grammar=_AFTER_WARN,
    preamble=frozenset({shapes.CUT, shapes.HINT, shapes.PAGE}),
    stack_start=StackStart.TRAP,
    can_panic_at_once=True,
)
EXPLAINED = Family(
    name="message, then a WARN or an oops",
    grammar=seq(
        opt(either(shapes.CUT, shapes.FAULT_CUT)),
        either(
            seq(shapes.WARN, WARN.grammar),
            seq(opt(shapes.BUG_AT), BUG.grammar),
            odd(shapes.FAULT, FAULT.grammar),
        ),
    ),
)

# die() prints "<what>: <code> [#<count>]", and "Oops: " before it on x86 since 6.10.
_OOPS = r"(?:Oops: )?"
"""Before each trap's name in 6.12, and not in 6.1 (arch/x86/kernel/dumpstack.c)."""
_DIE_COUNTERS = tuple(f"[#{first_digit}" for first_digit in range(1, 10))


def _fault(
    pattern: str,
    title: str,
    *,
    trigger: str | tuple[str, ...],
    example: str,
    family: Family = FAULT,
    needs_body: bool = False,
) -> Header:
    return Header(
        pattern=pattern,
        trigger=trigger,
        example=example,
        kind="page-fault",
        title=title + " in {function}",
        alias=BAD_ACCESS,
        family=family,
        shape=shapes.FAULT,
        needs_body=needs_body,
    )


def _trap(
    pattern: str,
    kind: str,
    title: str,
    shape: Shape,
    alias: str | tuple[str, ...] = "",
    *,
    trigger: str | tuple[str, ...] = _DIE_COUNTERS,
    example: str,
) -> Header:
    return Header(
        pattern=pattern,
        trigger=trigger,
        example=example,
        kind=kind,
        title=title + " in {function}",
        alias=alias,
        family=DIE,
        shape=shape,
    )


HEADERS = (
    _fault(
        r"(?:BUG: )?(?:[Uu]nable to handle )?[Kk]ernel NULL pointer dereference",
        "BUG: unable to handle kernel NULL pointer dereference",
        trigger=("dereference", "Unable to handle"),
        example="BUG: kernel NULL pointer dereference, address: 00000004",
    ),
    _fault(
        r"Unable to handle kernel access to user memory",
        "BUG: unable to handle kernel access to user memory",
        trigger="Unable to handle",
        example="Unable to handle kernel access to user memory outside uaccess routines",
    ),
    _fault(
        r"Unable to handle kernel (?P<access>(?:write to|read from|execute from|execution of)"
        r" [\w -]{1,30} memory)",
        "BUG: unable to handle kernel {access}",
        trigger="Unable to handle",
        example="Unable to handle kernel write to read-only memory at virtual address",
    ),
    _fault(
        r"(?:BUG: [Uu]|(?:CPU \d+ )?U)nable to handle (?:kernel|page fault|(?:unknown )?paging)",
        "BUG: unable to handle kernel paging request",
        trigger=("BUG:", "Unable to handle", "paging"),
        example="BUG: unable to handle page fault for address: 6b6b6b6b6b6b6b6b",
    ),
    # arm prints these two for user space's faults too, and then no oops follows.
    _fault(
        r"Unhandled fault(?::| at 0x)",
        "Unhandled fault",
        needs_body=True,
        trigger="Unhandled ",
        example="Unhandled fault: external abort on non-linefetch (0x008) at 0xf0a2b000",
    ),
    _fault(
        r"Alignment trap: not handling",
        "Alignment trap",
        family=EXPLAINED,
        needs_body=True,
        trigger="Alignment trap",
        example="Alignment trap: not handling instruction e1932f9f at [<c01a2b40>]",
    ),
    Header(
        pattern=r"BUG: (?:\w+ )?stack guard page was hit",
        trigger="BUG:",
        example="BUG: TASK stack guard page was hit at ffffc90000a37ff8 (stack is",
        kind="stack-overflow",
        title="BUG: stack guard page was hit in {function}",
        blame=Blame.DISPATCHED,
        alias="stack-overflow",
        family=FAULT,
    ),
    Header(
        pattern=r"Insufficient stack space to handle exception",
        trigger="Insufficient stack",
        example="Insufficient stack space to handle exception!",
        kind="stack-overflow",
        title="kernel stack overflow in {function}",
        blame=Blame.DISPATCHED,
        alias="stack-overflow",
        family=FAULT,
    ),
    Header(
        pattern=r"Kernel stack overflow\.$",
        trigger="Kernel stack ov",
        example="Kernel stack overflow.",
        kind="stack-overflow",
        title="kernel stack overflow in {function}",
        blame=Blame.DISPATCHED,
        alias="stack-overflow",
        family=STACK,
    ),
    Header(
        pattern=r"Unhandled (?:32|64)-bit el1\w* (?P<what>\w+) exception",
        trigger="Unhandled ",
        example="Unhandled 64-bit el1h sync exception on CPU1, ESR 0x34000003",
        kind="oops",
        title="unhandled {what} exception in {function}",
        family=STACK,
    ),
    Header(
        pattern=r"Division by zero in kernel",
        trigger="Division by",
        example="Division by zero in kernel.",
        kind="divide-error",
        title="divide error in {function}",
        skip=r"^_*(?:aeabi_\w*div|u?div|Ldiv0)",
        family=STACK,
    ),
    Header(
        pattern=r"(?:traps: )?PANIC: double fault",
        trigger="PANIC",
        example="traps: PANIC: double fault, error_code: 0x0",
        kind="double-fault",
        title="PANIC: double fault in {function}",
        family=FAULT,
    ),
    Header(
        pattern=r"PANIC: early exception",
        trigger="PANIC",
        example="PANIC: early exception 0x0e IP 10:ffffffff81a3c1e2 error 0 cr2 0x0",
        kind="oops",
        title="PANIC: early exception in {function}",
        family=STACK,
    ),
    Header(
        pattern=r"CFI failure at ",
        trigger="CFI failure",
        example="CFI failure at gizmo_dispatch+0x3c/0x60 (target: gizmo_on_reset+0x0/0x20;",
        kind="cfi",
        title="CFI failure in {function}",
        family=EXPLAINED,
    ),
    _trap(
        _OOPS + r"general protection fault(?:,|: \d|:$)",
        "gpf",
        "general protection fault",
        shapes.HEAD,
        BAD_ACCESS,
        trigger="general protection f",
        example="general protection fault: 0000 [#1] SMP KASAN",
    ),
    _trap(
        _OOPS + r"stack segment: .*\[#",
        "gpf",
        "stack segment fault",
        shapes.HEAD,
        BAD_ACCESS,
        example="stack segment: 0000 [#1] SMP",
    ),
    _trap(
        _OOPS + r"divide[ _]error: .*\[#",
        "divide-error",
        "divide error",
        shapes.HEAD,
        example="Oops: divide error: 0000 [#1] PREEMPT SMP",
    ),
    _trap(
        _OOPS + r"invalid opcode: .*\[#",
        "trap",
        "invalid opcode",
        shapes.TRAP,
        example="Oops: invalid opcode: 0000 [#1] PREEMPT SMP",
    ),
    _trap(
        _OOPS + r"double fault: .*\[#",
        "double-fault",
        "PANIC: double fault",
        shapes.DIE,
        example="double fault: 0000 [#1] SMP",
    ),
    _trap(
        _OOPS + r"(?:[Kk]ernel stack overflow|stack guard page).*\[#",
        "stack-overflow",
        "kernel stack overflow",
        shapes.DIE,
        example="stack guard page: 0000 [#1] PREEMPT SMP",
    ),
    _trap(
        r"Internal error: Oops - BUG.*\[#",
        "bug",
        "kernel BUG",
        shapes.TRAP,
        example="Internal error: Oops - BUG: 00000000f2000800 [#1] SMP",
    ),
    _trap(
        r"(?:Kernel (?:BUG|bug detected)|Oops - BUG) ?\[#",
        "bug",
        "kernel BUG",
        shapes.TRAP,
        example="Kernel BUG [#1]",
    ),
    replace(
        _trap(
            r"Oops: (?:Unrecoverable )?Machine check.*\[#",
            "machine-check",
            "machine check",
            shapes.DIE,
            example="Oops: Machine check, sig: 7 [#1]",
        ),
        follows=frozenset({"machine-check"}),
    ),
    # The bus refused the access: the address itself is mapped. The aliases are syzbot's keys.
    _trap(
        r"Internal error: .*external abort.*\[#\d",
        "oops",
        "external abort",
        shapes.DIE,
        ("Internal error", BAD_ACCESS),
        example="Internal error: synchronous external abort: 96000210 [#1] SMP",
    ),
    _trap(
        r"Internal error: .*\[#\d",
        "oops",
        "Internal error",
        shapes.DIE,
        BAD_ACCESS,
        example="Internal error: Oops: 5 [#1] PREEMPT SMP ARM",
    ),
    _trap(
        r"(?:Oops: )?Oops(?:: [0-9a-f]{4}[^\[]*| ?)\[#\d",
        "oops",
        "Oops",
        shapes.DIE,
        example="Oops: Oops: 0000 [#1] PREEMPT SMP NOPTI",
    ),
    # sparc and parisc name the task first.
    Header(
        pattern=r".{1,16}(?:\(\d+\): (?=[^\[]+ \[#\d+\]$)| \(pid \d+\): (?=.* \(code -?\d+\)$))"
        r"(?P<what>[^\[(]+)",
        trigger=(*_DIE_COUNTERS, " (code "),
        example="gizmod(412): Kernel illegal instruction [#1]",
        kind="oops",
        title="{what} in {function}",
        family=DIE,
        shape=shapes.DIE,
        needs_body=True,
    ),
    Header(
        pattern=r"(?P<what>[A-Z][\w :()-]{3,50}): Code=\d+ (?:\(|regs=)",
        trigger=": Code=",
        example="Kernel Fault: Code=26 (Data memory access rights trap) at addr 00000008",
        kind="page-fault",
        title="{what} in {function}",
        alias=BAD_ACCESS,
        family=FATAL_TRAP,
    ),
    Header(
        pattern=r"NON-RESUMABLE ERROR: Reporting on cpu",
        trigger="NON-RESUMABLE",
        example="NON-RESUMABLE ERROR: Reporting on cpu 4",
        kind="oops",
        title="non-resumable error in {function}",
        explanation="The hypervisor reported an access that the hardware could not complete.",
        family=FATAL_TRAP,
    ),
    Header(
        pattern=_OOPS
        + r"(?P<what>[A-Za-z][^:\[,]{1,80}+)(?:[:,][^\[]{0,100}+)?\[#\d+\](?::|$| [A-Z])",
        trigger=_DIE_COUNTERS,
        example="quantum alignment fault: 0000 [#1] SMP",
        kind="oops",
        title="{what} in {function}",
        family=DIE,
        shape=shapes.DIE,
        needs_body=True,
        floats=True,
    ),
)
