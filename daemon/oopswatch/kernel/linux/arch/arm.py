"""32-bit arm: see __show_regs() in arch/arm/kernel/process.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import register_block
from oopswatch.kernel.linux.schema import WORD, Architecture, Patterns

REGISTERS = shapes.registers("ARM_REGISTERS", "arm")

PATTERNS: Patterns = {
    REGISTERS: {
        r"pc : \[<": "pc : [<c06a1f40>]    lr : [<c06a2014>]    psr: 60000013",
        r"sp : \w{8} ": "sp : e0a21ee8  ip : 00000000  fp : 00000004",
        rf"r\d\d? ?: ?{WORD}": "r10: 00000004  r9 : c2430000  r8 : c01002c4",
        r"Flags: [nN][zZ][cC][vV]": "Flags: nZCv  IRQs on  FIQs on  Mode SVC_32  ISA ARM  Segment",
        r"Control: \w+ +Table": "Control: 10c5387d  Table: 4245c06a  DAC: 00000051",
        r"Register r\d+ information": "Register r0 information: NULL pointer",
    },
    shapes.IP: {
        r"PC is at ": "PC is at gizmo_set_rate+0x8/0x2c",
    },
    shapes.LINK: {
        r"LR is at ": "LR is at gizmo_write+0x38/0x70",
    },
    shapes.TRACE: {
        r"Backtrace:": "Backtrace:",
    },
    shapes.CONTEXT: {
        r"Exception stack\(": "Exception stack(0xe0a21fa8 to 0xe0a21ff0)",
    },
    shapes.FAULT_CUT: {
        r"8<--- cut here": "8<--- cut here ---",
    },
}

ARM = Architecture(
    name="arm",
    patterns=PATTERNS,
    registers=register_block(REGISTERS),
    omits_trace_heading=True,
    interrupted=REGISTERS,
    bottom_functions=r"__sys_trace_return|ret_fast_syscall|work_pending",
    signature=r"^(?:ret_fast_syscall|unwind_backtrace|__irq_svc)",
    timer_functions=r"^__irq_svc$",
)
