"""s390: see show_registers() in arch/s390/kernel/dumpstack.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import register_block
from oopswatch.kernel.linux.schema import Architecture, Patterns

REGISTERS = shapes.registers("S390_REGISTERS", "s390")

PATTERNS: Patterns = {
    shapes.IP: {
        r"Krnl PSW ?: ": "Krnl PSW : 0704e00180000000 00000000008c21aa (gizmo_walk+0x1a/0x40)",
    },
    REGISTERS: {
        r"R:\d T:\d IO:": "R:0 T:1 IO:1 EX:1 Key:0 M:1 W:0 P:0 AS:3 CC:0 PM:0 RI:0 EA:3",
        r"(?:Krnl|User) GPRS: ": "Krnl GPRS: 0000000000000001 0000000000000000 0000000082a1c003",
        r"User PSW ?: ": "User PSW : 0705200180000000 000003ff8a2b4100",
    },
    shapes.CODE: {
        r"Krnl Code: ": "Krnl Code: 000003ff7fd0a132: b90400ef\t\tlgr\t%r14,%r15",
    },
    shapes.LAST_BRANCH: {
        r"Last Breaking-Event-Address:": "Last Breaking-Event-Address:",
    },
}

S390 = Architecture(
    name="s390",
    patterns=PATTERNS,
    registers=register_block(REGISTERS),
    bottom_functions=r"kernel_thread_starter|sysc_\w+$",
    timer_functions=r"^ext_int_handler$",
)
