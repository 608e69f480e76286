"""PA-RISC: see show_regs() in arch/parisc/kernel/traps.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import register_block
from oopswatch.kernel.linux.schema import WORD, Architecture, Patterns

REGISTERS = shapes.registers("PARISC_REGISTERS", "parisc")

PATTERNS: Patterns = {
    REGISTERS: {
        r"YZrvWESTHLN": "YZrvWESTHLNXBCVMcbcbcbcbOGFRQPDI",
        r"PSW: [01]{32}": "PSW: 00000000000001001111111100001111 Not tainted",
        rf"[sf]?r\d\d-\d\d +{WORD}": "r00-03  0004ff0f 00000000 104a2c10 12a1c3c0",
        rf"IASQ: {WORD}": "IASQ: 00000000 00000000 IAOQ: 104a2b40 104a2b44",
        rf"IIR: {WORD}": "IIR: 0f401094    ISR: 00000000  IOR: 00000008",
        r"CPU: +\d+ +CR30: ": "CPU:        1   CR30: 17a1c940 CR31: 00000000",
        r"ORIG_R28: ": "ORIG_R28: 00000000",
    },
    shapes.IP: {
        r"IAOQ\[0\]: ": "IAOQ[0]: gizmo_poll+0x18/0x40",
    },
    shapes.LINK: {
        r"IAOQ\[1\]: ": "IAOQ[1]: gizmo_poll+0x1c/0x40",
        r"RP\(r2\): ": "RP(r2): gizmo_work+0x5c/0x90",
    },
}

PARISC = Architecture(
    name="parisc",
    patterns=PATTERNS,
    registers=register_block(REGISTERS),
    bottom_functions=r"syscall_exit$|intr_check_sig$|end_fault_vector$",
    signature=r"^(?:handle_interruption|intr_check_sig)",
)
