"""Xtensa: see show_regs() and die() in arch/xtensa/kernel/traps.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import register_block
from oopswatch.kernel.linux.schema import WORD, Architecture, Patterns

REGISTERS = shapes.registers("XTENSA_REGISTERS", "xtensa")

PATTERNS: Patterns = {
    REGISTERS: {
        rf"a0[08]: {WORD}": "a00: 901a2b00 d0c3be40 00000000 00000001 00000000 00000000",
        r"pc: \w{8}, ps: ": "pc: d01a2b3c, ps: 00060f10, depc: 00000000, excvaddr: 00000008",
        r"lbeg: \w{8}, lend: ": "lbeg: d02b1a40, lend: d02b1a4c lcount: 00000000, sar: 0000001c",
    },
    shapes.FAULT_DETAIL: {
        r"pc = \w{8}, ra = ": "pc = d01a2b3c, ra = d01a2b00",
    },
}

XTENSA = Architecture(name="xtensa", patterns=PATTERNS, registers=register_block(REGISTERS))
