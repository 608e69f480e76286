"""SPARC, in 64 and 32 bits: see show_regs() and die_if_kernel() in arch/sparc/kernel/."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import register_block
from oopswatch.kernel.linux.grammar import many, seq
from oopswatch.kernel.linux.schema import WORD, Architecture, Patterns
from oopswatch.kernel.linux.shapes import Shape

REGISTERS = shapes.registers("SPARC_REGISTERS", "sparc")
INSTRUCTIONS = Shape("SPARC_INSTRUCTIONS")

PATTERNS: Patterns = {
    REGISTERS: {
        rf"TSTATE: {WORD}": "TSTATE: 0000000011001602 TPC: 00000000005a2b40 TNPC: 00000000005a2b44",
        rf"PSR: {WORD}": "PSR: 40400fc5 PC: f00a2b40 NPC: f00a2b44 Y: 00000000    Not tainted",
        rf"[goli][04]: {WORD}": "g0: 0000000000000000 g1: 000000000000000c g2: 0000000000000001",
        rf"%[GOLI]: {WORD}": "%G: 00000000 f04a1c00  00000001 00000000",
    },
    shapes.IP: {
        r"TPC: <": "TPC: <gizmo_poll+0x18/0x40>",
        r"PC: <": "PC: <gizmo_poll+0x18/0x40>",
    },
    shapes.LINK: {
        r"RPC: <": "RPC: <gizmo_work+0x5c/0x90>",
        r"I7: <": "I7: <process_one_work+0x144/0x210>",
        r"Caller\[\w+\]: ": "Caller[00000000005a2c10]: gizmo_work+0x5c/0x90",
    },
    INSTRUCTIONS: {
        r"Instruction DUMP:": "Instruction DUMP: 9de3bf50  c25e2010 <c4586008> 80a0a000",
    },
    shapes.FAULT_DETAIL: {
        r"tsk->\{mm,active_mm\}": "tsk->{mm,active_mm}->context = 0000000000000a1c",
        # The four lines of the face that die_if_kernel() draws.
        r"""(?:\\\|/ _{4}|"@'/ |/_\| \\__/|\\__U_/)""": r"\|/ ____ \|/",
    },
}

SPARC = Architecture(
    name="sparc",
    patterns=PATTERNS,
    registers=register_block(REGISTERS),
    oops_ending=seq(many(shapes.AFTERMATH, shapes.LINK), INSTRUCTIONS, many(shapes.MEMORY)),
    bottom_functions=r"linux_sparc_syscall|sparc64_realfault_common|syscall_is_too_hard",
    signature=r"^(?:linux_sparc_syscall|sparc64_)",
    timer_functions=r"^tl0_irq14$",
)
