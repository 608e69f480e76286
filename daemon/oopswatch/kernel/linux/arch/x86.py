"""x86, in 64 and 32 bits: see arch/x86/kernel/dumpstack.c and process_64.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import CODE
from oopswatch.kernel.linux.grammar import block, either, many, odd, opt, rare, seq, usual
from oopswatch.kernel.linux.schema import WORD, Architecture, Patterns
from oopswatch.kernel.linux.shapes import Shape

_SYSCALL = r"ORIG_RAX: (?P<syscall>[0-9a-f]+)"


def _row(name: str, *, arch: str | None = None, dump_only: bool = True, values: str = "") -> Shape:
    return shapes.Registers(
        name, arch=arch, is_dump_only=dump_only, values=values, is_reprinted=True, is_tail=True
    )


RSP = _row("RSP", arch="x86_64")
RAX = _row("RAX", arch="x86_64")
RDX = _row("RDX")
RBP = _row("RBP")
R10 = _row("R10")
R13 = _row("R13")
FS = _row("FS", dump_only=False)
CS = _row("CS", dump_only=False)
CR2 = _row("CR2", dump_only=False, values=r"CR2: 0*(?P<fault_address>[0-9a-f]+)")
DEBUG = _row("DEBUG", dump_only=False)
USER_RSP = shapes.UserRegisters(
    "USER_RSP", arch="x86_64", is_dump_only=True, values=_SYSCALL, is_tail=True
)
FLAGS = shapes.Fragment("FLAGS", values=_SYSCALL, ends_lines=True, is_tail=True)
I386_REGISTERS = shapes.registers("I386_REGISTERS", "i386")

# Segment selectors 0033, 0023, 002b and 0073 are user mode's. A `Code:` line has exactly 64 bytes,
# so one with fewer was cut.
PATTERNS: Patterns = {
    RAX: {
        rf"RAX: ?{WORD}": "RAX: 0000000000000000 RBX: ffff880036b01200 RCX: 0000000000000001",
    },
    RDX: {
        rf"RDX: ?{WORD}": "RDX: 0000000000000000 RSI: 0000000000004701 RDI: 0000000000000003",
    },
    RBP: {
        rf"RBP: ?{WORD}": "RBP: 0000000000004701 R08: 0000000000000000 R09: 0000000000000000",
    },
    R10: {
        rf"R10: ?{WORD}": "R10: 0000000000000000 R11: 0000000000000000 R12: 0000000000000003",
    },
    R13: {
        rf"R13: ?{WORD}": "R13: 0000000000000000 R14: 0000000000000000 R15: 0000000000000000",
    },
    shapes.USER_IP: {
        r"RIP: [0e]0[23]3:": "RIP: 0033:0x7f31c2b0ed1b",
        r"EIP: (?:0073:|0x[0-9ab]\w{0,7}$)": "EIP: 0xb7f3a092",
    },
    shapes.INLINE_IP: {
        r"RIP: \w{4}:.* \[inline\]": "RIP: 0010:list_empty include/linux/list.h:373 [inline]",
    },
    shapes.LAST_IP: {
        r"RIP: (?!\w{16} ).* RSP: ": "RIP: gizmo_poll+0x19/0x40 RSP: ffff88003d2c7d10",
        r"RIP +\[<": "RIP  [<ffffffffa0241034>] gizmo_flush+0x4/0x30 [gizmo]",
        r"RSP <": "RSP <ffff880036a63e60>",
        r"EIP: .* SS:ESP": "EIP: gizmo_poll+0x19/0x40 SS:ESP: 0068:f5c3be84",
    },
    shapes.IP: {
        r"RIP: (?!\w{16} +RSP)": "RIP: 0010:debug_print_object+0x67/0x230",
        r"EIP: ": "EIP: gizmo_poll+0x5/0x10",
        r"EIP is at ": "EIP is at gizmo_poll+0x19/0x40",
    },
    USER_RSP: {
        r"RSP: [0e]02b:": "RSP: 002b:00007ffd5e0a1c40 EFLAGS: 00000246 ORIG_RAX: 0000000000000010",
    },
    RSP: {
        r"RSP: \w{4}:": "RSP: 0018:ffff8801b1c2f9a0 EFLAGS: 00010206",
    },
    FLAGS: {
        r"EFLAGS: \w+": "EFLAGS: 00010246",
        r"ORIG_RAX: \w+": "ORIG_RAX: 0000000000000001",
    },
    FS: {
        rf"FS: +{WORD}": "FS:  00007f0a1c7d4740(0000) GS:ffff88003fd80000(0000)",
    },
    CS: {
        r"CS: +\w{4} DS": "CS:  0010 DS: 0000 ES: 0000 CR0: 0000000080050033",
    },
    CR2: {
        r"CR2: \w+ CR3": "CR2: 0000000000000018 CR3: 0000000004c2e000 CR4: 00000000000006f0",
        r"CR0: \w+ CR2": "CR0: 80050033 CR2: 00000004 CR3: 02a3c000 CR4: 00000690",
    },
    shapes.FAULT_CR2: {
        r"CR2: \w+$": "CR2: 0000000000000004",
    },
    DEBUG: {
        rf"DR[036]: {WORD}": "DR0: 0000000000000000 DR1: 0000000000000000 DR2: 0000000000000000",
        r"PKRU: ": "PKRU: 55555554",
    },
    I386_REGISTERS: {
        rf"EAX: {WORD}": "EAX: 00000000 EBX: c1f0a000 ECX: 00001000 EDX: 0804c000",
        rf"ESI: {WORD}": "ESI: 00001000 EDI: 0804c000 EBP: 00000003 ESP: bfc1d2a8",
        r"DS: \w{4} ES": "DS: 007b ES: 007b FS: 0000 GS: 0033 SS: 007b EFLAGS: 00000246",
    },
    shapes.CODE_START: {
        r"Code:(?: <?[0-9a-f]{2}>?){0,63}$": "Code: 55 48 89 e5 <48> 8b 47 10 5d c3",
    },
    shapes.CONTEXT: {
        r"</?<?(?:IRQ|SOFTIRQ|NMI|EOI|EOE|#[A-Z]{2}|ENTRY_TRAMPOLINE)>>?$": "<IRQ>",
    },
}

GENERAL_REGISTERS = seq(many(FLAGS), RAX, RDX, RBP, R10, R13)
# Code follows RIP since 4.18; before, it followed the call trace.
_KERNEL = seq(many(shapes.INLINE_IP), shapes.IP, usual(CODE), RSP, GENERAL_REGISTERS)
_CONTROL = seq(FS, CS, CR2, many(DEBUG))
_USER = seq(shapes.USER_IP, usual(CODE), USER_RSP, GENERAL_REGISTERS)
_I386 = seq(
    either(shapes.IP, shapes.USER_IP), opt(shapes.IP), opt(CODE), block(I386_REGISTERS, CR2, DEBUG)
)
_UD2 = "<0f> 0b"

X86_64 = Architecture(
    name="x86_64",
    patterns=PATTERNS,
    registers=either(seq(_KERNEL, _CONTROL), odd(_USER, opt(FS))),
    interrupted=seq(_KERNEL, rare(_CONTROL)),
    entry_state=_USER,
    # Since 4.18, oops_end() prints the registers of the boot's first oops again.
    after_oops=seq(_KERNEL, _CONTROL),
    trap_code=_UD2,
    bottom_functions=r"entry_(?:SYSCALL|SYSENTER|INT80)|asm_int80_emulation|tracesys"
    r"|ret_from_fork_asm|return_from_SYSCALL|ia32_sysret|common_startup_64|rewind_stack"
    r"|retint_user|stub_\w+$",
    signature=r"^(?:entry_SYSCALL_64|do_syscall_64|__x64_sys|asm_sysvec_|ret_from_fork_asm)"
    r"|[.-](?:x86_64|amd64)\b",
    timer_functions=r"^(?:asm_sysvec_|trace_)?apic_timer_interrupt$|apic_timer_interrupt_entry",
    kasan_shadow_offsets=(0xDFFFFC0000000000,),
)

I386 = Architecture(
    name="i386",
    patterns={},
    registers=_I386,
    entry_state=seq(shapes.USER_IP, opt(CODE), block(I386_REGISTERS, FLAGS)),
    after_oops=_I386,
    trap_code=_UD2,
    bottom_functions=r"sysenter_(?:do_call|past_esp|flags_fixed)|syscall_call|startup_32_smp"
    r"|kernel_thread_helper",
    signature=r"x86/.*entry_32\.S$",
)
