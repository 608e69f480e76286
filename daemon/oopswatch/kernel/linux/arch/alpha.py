"""Alpha: see dik_show_regs() and die_if_kernel() in arch/alpha/kernel/traps.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import register_block
from oopswatch.kernel.linux.schema import Architecture, Patterns

REGISTERS = shapes.registers("ALPHA_REGISTERS", "alpha")
CODE = shapes.Code("ALPHA_CODE")

PATTERNS: Patterns = {
    REGISTERS: {
        r"pc = \[<\w{16}>\]": "pc = [<fffffc00004a1b20>]  ra = [<fffffc00004a1b00>]  ps = 0000",
        r"(?:[vtsa]\d |t11|gp )= \w{16}\b": "v0 = 0000000000000000  t0 = 0000000000000001",
    },
    shapes.IP: {
        r"pc is at ": "pc is at gizmo_poll+0x120/0x200",
    },
    shapes.LINK: {
        r"ra is at ": "ra is at gizmo_ioctl+0x100/0x200",
    },
    shapes.DIE: {
        r"(?:CPU \d+ )?\S{1,16}\(\d+\): Oops -?\d+$": "gizmod(812): Oops 0",
    },
    shapes.TRACE: {
        r"Trace:$": "Trace:",
    },
    # MIPS and LoongArch print fewer words before the one at fault.
    CODE: {
        r"Code:(?: \w{8} ){6}<": (
            "Code: a4300010  47ff041f  a4300010  47ff041f  a4300018  47ff041f <a0410000>"
        ),
    },
}

ALPHA = Architecture(
    name="alpha",
    patterns=PATTERNS,
    registers=register_block(REGISTERS),
    oops_ending=CODE,
    bottom_functions=r"entSys$",
)
