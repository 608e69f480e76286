"""The shapes of line that kernel dumps are made of. Grammars are written in these."""

from enum import IntEnum, auto


class Shape(IntEnum):
    """What a line looks like, before anything is known about who printed it."""

    CHATTER = auto()
    BLANK = auto()
    INDENTED = auto()
    NAME = auto()

    # Lines that start a crash. All but the first can also continue one.
    HEAD = auto()
    WARN = auto()
    BUG_AT = auto()
    FAULT = auto()
    DIE = auto()
    TRAP = auto()
    PANIC = auto()
    LEAKED_OBJECT = auto()
    SLAB_TRACK = auto()
    OOM_KILL = auto()
    HARDWARE_ERROR = auto()

    # Lines that start some other dump.
    ASIDE = auto()
    OTHER_CPU = auto()
    TASK_STATE = auto()
    MEM_INFO = auto()
    ALL_LOCKS = auto()
    ALL_WORKQUEUES = auto()

    # The life of the machine.
    BOOT = auto()
    SHUTDOWN = auto()
    PSTORE_PART = auto()
    DROPPED = auto()

    # Around a report.
    CUT = auto()
    RULE = auto()
    HINT = auto()
    END = auto()
    AFTERMATH = auto()
    PANIC_DETAIL = auto()
    PANIC_END = auto()

    # Who was running.
    FAULT_DETAIL = auto()
    PAGE_TABLE = auto()
    DIE_DETAIL = auto()
    FTRACE = auto()
    MODULES = auto()
    MODULE_NAMES = auto()
    TASK = auto()
    TAINT = auto()
    HARDWARE = auto()
    TASK_DETAIL = auto()
    VERSION = auto()

    # Registers.
    IP = auto()
    INLINE_IP = auto()
    USER_IP = auto()
    LAST_IP = auto()
    LINK = auto()
    RSP = auto()
    USER_RSP = auto()
    FLAGS = auto()
    RAX = auto()
    RDX = auto()
    RBP = auto()
    R10 = auto()
    R13 = auto()
    FS = auto()
    CS = auto()
    CR2 = auto()
    FAULT_CR2 = auto()
    X86_DEBUG = auto()
    I386_REGISTERS = auto()
    PSTATE = auto()
    ARM64_REGISTERS = auto()
    ARM_REGISTERS = auto()
    RISCV_REGISTERS = auto()
    POWERPC_REGISTERS = auto()
    S390_REGISTERS = auto()
    MIPS_REGISTERS = auto()
    LOONGARCH_REGISTERS = auto()
    CODE = auto()
    CODE_START = auto()
    BYTES = auto()
    MEMORY = auto()

    # Stacks.
    TRACE = auto()
    LABEL = auto()
    FRAME = auto()
    GUESS = auto()
    ADDRESS = auto()
    BOTTOM = auto()
    TASK_OPEN = auto()
    TASK_CLOSE = auto()
    CONTEXT = auto()
    LAST_BRANCH = auto()

    # The prose of one family of reports.
    ACCESS = auto()
    SANITIZER = auto()
    SHADOW = auto()
    PAGE = auto()
    UBSAN = auto()
    LOCKDEP = auto()
    LOCK_LABEL = auto()
    LOCKS_HELD = auto()
    LOCK = auto()
    LOCK_PIECE = auto()
    IRQ_STAMP = auto()
    ATOMIC = auto()
    RCU = auto()
    HUNG = auto()
    WORKQUEUE = auto()
    MEMORY_STATE = auto()
    NUMBERS = auto()
    MCE = auto()


FRAMES = frozenset({Shape.FRAME, Shape.GUESS, Shape.BOTTOM})

X86_STATE = frozenset(
    {Shape.IP, Shape.CODE, Shape.RSP, Shape.RAX, Shape.RDX, Shape.RBP, Shape.R10, Shape.R13}
    | {Shape.FS, Shape.CS, Shape.CR2, Shape.X86_DEBUG}
)

FRAGMENTS = frozenset(
    {Shape.MODULE_NAMES, Shape.BYTES, Shape.FLAGS, Shape.PAGE_TABLE, Shape.LOCK_PIECE}
)
"""Pieces of a line that another CPU's message cut in two."""

ARCHITECTURES = {
    Shape.RSP: "x86_64",
    Shape.USER_RSP: "x86_64",
    Shape.RAX: "x86_64",
    Shape.I386_REGISTERS: "i386",
    Shape.PSTATE: "arm64",
    Shape.ARM64_REGISTERS: "arm64",
    Shape.ARM_REGISTERS: "arm",
    Shape.RISCV_REGISTERS: "riscv",
    Shape.POWERPC_REGISTERS: "powerpc",
    Shape.S390_REGISTERS: "s390",
    Shape.MIPS_REGISTERS: "mips",
    Shape.LOONGARCH_REGISTERS: "loongarch",
}
