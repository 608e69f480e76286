"""RISC-V: see __show_regs() in arch/riscv/kernel/process.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import register_block
from oopswatch.kernel.linux.schema import Architecture, Patterns

REGISTERS = shapes.registers("RISCV_REGISTERS", "riscv")

# MIPS and LoongArch name the program counter and the return address in the same way.
PATTERNS: Patterns = {
    REGISTERS: {
        r"s?epc ?: \w+ ra : ": "epc : ffffffff805a11c2 ra : ffffffff805a12b0 sp : ff20000000273d40",
        r"(?:gp|[ast]\d\d?) ?: \w{8,16}\b": "t5 : 0000000000000000 t6 : 0000000000000000",
        r"s?status: \w+ s?badaddr": "status: 0000000200000120 badaddr: ffffffd6deadb008 cause:",
    },
    shapes.IP: {
        r"epc +: (?!\w+ ra : )": "epc   : 80412a6c gizmo_rx+0x2c/0x120",
    },
    shapes.LINK: {
        r"ra *: ": "ra    : 80412c10 gizmo_napi_poll+0x50/0xd0",
    },
}

RISCV = Architecture(
    name="riscv",
    patterns=PATTERNS,
    registers=register_block(REGISTERS),
    omits_trace_heading=True,
    bottom_functions=r"ret_from_(?:syscall|exception)$",
    signature=r"^(?:ret_from_exception|do_trap_ecall_u)",
)
