"""Motorola 68000: see show_registers() and die_if_kernel() in arch/m68k/kernel/traps.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import register_block
from oopswatch.kernel.linux.schema import Architecture, Patterns

REGISTERS = shapes.registers("M68K_REGISTERS", "m68k")
CODE = shapes.Code("M68K_CODE")

PATTERNS: Patterns = {
    REGISTERS: {
        r"SR: \w{4}  SP: ": "SR: 2700  SP: 0081be10  a2: 00812000",
        r"d[04]: \w{8} +d[15]: ": "d0: 00000000    d1: 00000001    d2: 00000000    d3: 00000000",
    },
    shapes.IP: {
        r"PC: \[<\w{8}>\] ": "PC: [<001a2b3c>] gizmo_intr+0x1c/0x90",
    },
    shapes.DIE: {
        r"Oops: [0-9a-f]{8}$": "Oops: 00000000",
    },
    shapes.TASK_DETAIL: {
        r"Frame format=\w": "Frame format=7 eff addr=0081be74 ssw=0505 faddr=00000008",
        r"wb \d stat/addr/data: ": "wb 1 stat/addr/data: 0000 00000000 00000000",
        r"push data: ": "push data: 00000000 00000000 00000000 00000000",
        r"baddr=\w{8} dibuf=": "baddr=001a2b40 dibuf=00000008 ver=f",
    },
    shapes.MEMORY: {
        r"Stack from \w{8}:$": "Stack from 0081be74:",
    },
    CODE: {
        r"Code:(?: \w{4})+ <\w{4}>": ("Code: 2f0a 246f 000c <2028> 0008"),
    },
}

M68K = Architecture(
    name="m68k",
    patterns=PATTERNS,
    registers=register_block(REGISTERS),
    oops_ending=CODE,
    bottom_functions=r"syscall$",
)
