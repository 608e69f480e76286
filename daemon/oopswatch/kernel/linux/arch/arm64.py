"""arm64: see __show_regs() in arch/arm64/kernel/process.c."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch.pieces import LOCATIONS, register_block
from oopswatch.kernel.linux.grammar import block, either, many, seq
from oopswatch.kernel.linux.schema import WORD, Architecture, Patterns

PSTATE = shapes.registers("PSTATE", "arm64")
REGISTERS = shapes.registers("ARM64_REGISTERS", "arm64")

PATTERNS: Patterns = {
    shapes.INLINE_IP: {
        r"pc : .* \[inline\]": "pc : list_empty include/linux/list.h:373 [inline]",
    },
    PSTATE: {
        rf"pstate: {WORD}": "pstate: 60000005 (nZCv daif -PAN -UAO -TCO -DIT -SSBS BTYPE=--)",
    },
    REGISTERS: {
        r"pc : .* pstate: ": "pc : [<ffff0000081a2b40>] lr : [<ffff0000081a2c10>] pstate: 60000145",
        r"sp : \w{16}": "sp : ffff800082b4bb10",
        rf"x\d\d? ?: {WORD}": "x2 : 0000000000000000 x1 : ffff000003d20000 x0 : 0000000000000000",
        r"pmr(?:_save)?: ": "pmr_save: 000000e0",
    },
    shapes.IP: {
        r"pc : (?!\[<)": "pc : gizmo_irq_ack+0x10/0x34 [gizmo]",
    },
    shapes.LINK: {
        r"lr : ": "lr : gizmo_open+0x2c/0x58 [gizmo]",
    },
}

ARM64 = Architecture(
    name="arm64",
    patterns=PATTERNS,
    registers=either(seq(PSTATE, many(*LOCATIONS), block(REGISTERS)), register_block(REGISTERS)),
    bottom_functions=r"el0t?_(?:\d+_)?(?:sync|irq)$|el0_svc_naked|__(?:primary|secondary)_switched",
    signature=r"^(?:el0t?_|el1h?_|__arm64_sys)|[.-](?:aarch64|arm64)\b",
    timer_functions=r"^el1h?_(?:64_)?irq$",
    kasan_shadow_offsets=(0xDFFFFF9000000000, 0xDFFFA00000000000, 0xDFFF800000000000),
)
