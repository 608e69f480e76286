"""MIPS: see __show_regs() in arch/mips/kernel/traps.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import register_block
from oopswatch.kernel.linux.schema import WORD, Architecture, Patterns

REGISTERS = shapes.registers("MIPS_REGISTERS", "mips")

PATTERNS: Patterns = {
    REGISTERS: {
        rf"\$ ?\d+ +: {WORD}": "$ 0   : 00000000 00000001 00000000 81c4a000",
        r"Hi +: ": "Hi    : 00000000",
        r"Lo +: ": "Lo    : 0000a000",
        rf"Status: {WORD}": "Status: 1100fc03\tKERNEL EXL IE",
        r"Cause : ": "Cause : 00800008 (ExcCode 02)",
        r"BadVA : ": "BadVA : 00000054",
        r"PrId +: ": "PrId  : 00019750 (MIPS 74Kc)",
    },
}

MIPS = Architecture(
    name="mips",
    patterns=PATTERNS,
    registers=register_block(REGISTERS),
    bottom_functions=r"syscall_common|handle_sys$",
)
