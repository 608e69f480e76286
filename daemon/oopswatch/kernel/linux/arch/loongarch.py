"""LoongArch: see __show_regs() in arch/loongarch/kernel/traps.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import register_block
from oopswatch.kernel.linux.schema import Architecture, Patterns

REGISTERS = shapes.registers("LOONGARCH_REGISTERS", "loongarch")

PATTERNS: Patterns = {
    REGISTERS: {
        r"pc \w{16} ra ": "pc 9000000000b2a41c ra 9000000000b2a5d8 tp 9000000104c58000 sp",
        r"[ast]\d \w{16} [a-u]\d ": "a0 0000000000000000 a1 0000000000004701 a2 0000000000000000",
        r"CSR ": "CSR crmd: 000000b0",
        r"CRMD: ": "CRMD: 000000b0 (PLV0 -IE -DA +PG DACF=CC DACM=CC -WE)",
        r"PRMD: ": "PRMD: 00000004 (PPLV0 +PIE -PWE)",
        r"EUEN: ": "EUEN: 00000000 (-FPE -SXE -ASXE -BTE)",
        r"ECFG: ": "ECFG: 00071c1d (LIE=0,2-4,10-12 VS=7)",
        r"ESTAT: ": "ESTAT: 00010000 [PIL] (IS= ECode=1 EsubCode=0)",
        r"BADV: ": "BADV: 0000000000000030",
        r"PRID: ": "PRID: 0014c010 (Loongson-64bit, Loongson-3A5000)",
        r"ExcCode ?: ": "ExcCode : 1 (SubCode 0)",
    },
    shapes.IP: {
        r"ERA: ": "ERA: 9000000000b2a41c gizmo_bind+0x1c/0x70",
        r"era +: ": "era   : 9000000000a2b410 gizmo_poll+0x18/0x40",
    },
}

LOONGARCH = Architecture(
    name="loongarch",
    patterns=PATTERNS,
    registers=register_block(REGISTERS),
    bottom_functions=r"handle_syscall$",
)
