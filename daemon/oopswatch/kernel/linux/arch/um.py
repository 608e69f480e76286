"""User-mode Linux on x86-64: see show_regs() in arch/x86/um/sysrq_64.c.

The kernel is a program, so its own program counter has the segment selector of user mode.
"""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch import x86
from oopswatch.kernel.linux.grammar import seq
from oopswatch.kernel.linux.schema import Architecture, Patterns

RSP = shapes.registers("UM_RSP", "um")

PATTERNS: Patterns = {
    shapes.IP: {
        r"RIP: 0033:(?:\[<0{8}6\w{7}>\]$|[\w.]+\+0x)": "RIP: 0033:gizmo_poll+0x19/0x40",
    },
    RSP: {
        r"RSP: \w{16} +EFLAGS": "RSP: 00000000a0a1be18  EFLAGS: 00010246",
    },
}

UM = Architecture(
    name="um",
    patterns=PATTERNS,
    registers=seq(shapes.IP, RSP, x86.GENERAL_REGISTERS),
    bottom_functions=r"new_thread_handler$|fork_handler$",
    signature=r"^(?:new_thread_handler$|fork_handler$)",
)
