"""PowerPC: see __show_regs() and show_stack() in arch/powerpc/kernel/process.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import LOCATIONS, register_block
from oopswatch.kernel.linux.grammar import block, many, seq
from oopswatch.kernel.linux.schema import WORD, Architecture, Patterns

# The rows of registers are the further lines of one message, so a console gives them no prefix.
REGISTERS = shapes.BareRegisters("POWERPC_REGISTERS", arch="powerpc", is_dump_only=True)

PATTERNS: Patterns = {
    shapes.INLINE_IP: {
        r"NIP .* \[inline\]": "NIP [c00000000051a2b4] list_empty include/linux/list.h:373 [inline]",
    },
    shapes.IP: {
        r"NIP \[": "NIP [c000000000a41c28] gizmo_map+0x18/0x90",
    },
    shapes.LINK: {
        r"LR \[": "LR [c000000000a41d64] gizmo_mmap+0x54/0xb0",
        r"LR = ": "LR = gizmo_work+0x5c/0x90",
    },
    REGISTERS: {
        r"NIP: ": "NIP:  00007fff9a33c1f4 LR: 0000000000000000 CTR: 0000000000000000",
        r"REGS: \w+ TRAP": "REGS: c00000000b2a7820 TRAP: 0300   Not tainted  (6.5.0)",
        rf"MSR: +{WORD}": "MSR:  8000000000009033 <SF,EE,ME,IR,DR,RI,LE>  CR: 24002420  XER:",
        r"CFAR: ": "CFAR: c000000000a41d60 DAR: 0000000000000020 DSISR: 40000000 IRQMASK: 0",
        r"GPR\d\d: ": "GPR00: c000000000a41d64 c00000000b2a7ac0 c000000001531f00 0000000000000000",
        r"SOFTE: ": "SOFTE: 1",
        r"IRQMASK: ": "IRQMASK: 0",
        r"DAR: ": "DAR: 0000000000000008 DSISR: 40000000",
        r"DEAR: ": "DEAR: 00000008 ESR: 00000000",
        r"PACATMSCRATCH": "PACATMSCRATCH: 8000000000009033",
    },
    shapes.CODE: {
        r"Instruction dump:": "Instruction dump:",
    },
    shapes.CONTEXT: {
        r"-{3,4} (?:interrupt|[Ee]xception): ": "--- interrupt: 3000 at 0x7fff9a33c1f4",
    },
}

POWERPC = Architecture(
    name="powerpc",
    patterns=PATTERNS,
    registers=register_block(REGISTERS),
    # These two also cover arm's `Exception stack(...)` and x86's `<IRQ>`.
    interrupted=seq(shapes.CONTEXT, many(shapes.MEMORY, REGISTERS, shapes.LINK)),
    entry_state=block(shapes.CONTEXT, shapes.MEMORY, REGISTERS, *LOCATIONS),
    bottom_functions=r"start_kernel_thread|start_secondary_prolog|syscall_exit$",
    signature=r"^(?:system_call_(?:common|vectored)|ret_from_kernel_thread|start_kernel_thread)",
    timer_functions=r"^decrementer_common",
)
