"""What each family of dump prints after its first line, for every architecture and era."""

from enum import IntEnum, auto
from functools import cache

from oopswatch.kernel.script import (
    Place,
    Script,
    compile_script,
    either,
    many,
    odd,
    opt,
    rare,
    seq,
    usual,
)
from oopswatch.kernel.shapes import Shape as S

# --- Pieces that most dumps share ---

_CODE = either(seq(S.CODE, many(S.MEMORY)), seq(S.CODE_START, many(S.BYTES)))
_MODULES = seq(S.MODULES, many(S.MODULE_NAMES))
_WHO = seq(S.TASK, opt(S.TAINT), usual(S.HARDWARE), many(S.TASK_DETAIL))
_IRQ_STAMPS = many(S.IRQ_STAMP)
_LOCK = seq(S.LOCK, opt(S.MEMORY), many(seq(S.LOCK_PIECE, opt(S.NAME))))
_HELD_LOCKS = opt(S.LOCKS_HELD, many(_LOCK))

# --- Registers ---

_X86_GENERAL = seq(many(S.FLAGS), S.RAX, S.RDX, S.RBP, S.R10, S.R13)
# Code follows RIP since 4.18; before, it followed the call trace.
_X86_KERNEL = seq(many(S.INLINE_IP), S.IP, usual(_CODE), S.RSP, _X86_GENERAL)
_X86_CONTROL = seq(S.FS, S.CS, S.CR2, many(S.X86_DEBUG))
_X86_USER = seq(S.USER_IP, usual(_CODE), S.USER_RSP, _X86_GENERAL)


def _block(first: Script, *further: Script) -> Script:
    return seq(first, many(*further))


_LOCATIONS = (S.IP, S.INLINE_IP, S.LINK)
_I386 = seq(
    either(S.IP, S.USER_IP),
    opt(S.IP),
    opt(_CODE),
    _block(S.I386_REGISTERS, S.I386_REGISTERS, S.CR2, S.X86_DEBUG),
)
_OTHER_ARCHITECTURES = (
    S.ARM64_REGISTERS,
    S.ARM_REGISTERS,
    S.RISCV_REGISTERS,
    S.POWERPC_REGISTERS,
    S.S390_REGISTERS,
    S.MIPS_REGISTERS,
    S.LOONGARCH_REGISTERS,
)


def _registers_of(shape: S) -> Script:
    """The program counter is named before, among or after them."""
    return seq(many(*_LOCATIONS), _block(shape, shape, S.MEMORY, *_LOCATIONS))


_OTHER_REGISTERS = either(
    seq(S.PSTATE, many(*_LOCATIONS), _block(S.ARM64_REGISTERS, S.ARM64_REGISTERS)),
    *map(_registers_of, _OTHER_ARCHITECTURES),
)
_REGISTERS = either(
    seq(_X86_KERNEL, _X86_CONTROL),
    _I386,
    _OTHER_REGISTERS,
    odd(_X86_USER, opt(S.FS)),
)
_AFTER_REGISTERS = many(S.TASK_DETAIL, S.MEMORY)

# --- Stacks ---

_STORED_TRACE = seq(many(S.FRAME, S.ADDRESS, odd(S.GUESS)), usual(S.BOTTOM), opt(S.BOTTOM))
_INTERRUPTED = either(
    seq(_X86_KERNEL, rare(_X86_CONTROL)),
    seq(S.CONTEXT, many(S.MEMORY, S.POWERPC_REGISTERS, S.LINK)),
    S.ARM_REGISTERS,
)
_ENTRY_STATE = either(
    _X86_USER,
    seq(S.USER_IP, opt(_CODE), S.I386_REGISTERS, many(S.I386_REGISTERS, S.FLAGS)),
    _block(S.CONTEXT, S.CONTEXT, S.MEMORY, S.POWERPC_REGISTERS, *_LOCATIONS),
)
_FRAMES = seq(
    opt(S.TASK_OPEN),
    many(S.FRAME, S.GUESS, S.ADDRESS, _INTERRUPTED, S.TASK_OPEN),
    either(S.BOTTOM, odd(S.TASK_CLOSE)),
    many(S.GUESS, S.ADDRESS, S.BOTTOM, odd(S.FRAME)),
    opt(_ENTRY_STATE),
    opt(S.TASK_CLOSE),
)
_CALL_TRACE = seq(S.TRACE, _FRAMES)


def _registers_and_trace(registers: Script, *between: Script) -> Script:
    """arm and riscv may put no heading over the trace."""
    headed = seq(registers, *between, S.TRACE)
    unheaded = seq(either(*map(_registers_of, (S.ARM_REGISTERS, S.RISCV_REGISTERS))), *between)
    return seq(either(headed, odd(unheaded)), _FRAMES)


_LAST_BRANCH = odd(S.LAST_BRANCH, either(S.FRAME, S.ADDRESS, S.BOTTOM))
_DUMP_STACK = seq(_WHO, many(S.MEMORY), _CALL_TRACE)
_SHOW_REGS = seq(_WHO, rare(_MODULES), _REGISTERS, _AFTER_REGISTERS, _CALL_TRACE, rare(_CODE))
_EITHER_DUMP = seq(_WHO, opt(_REGISTERS), _AFTER_REGISTERS, _CALL_TRACE, rare(_CODE))
_ANY_DUMP = seq(opt(_MODULES), either(_EITHER_DUMP, odd(_CALL_TRACE)), rare(opt(_MODULES), S.END))
_SHOW_TASK = seq(S.TASK_STATE, many(S.TASK_DETAIL, S.MEMORY), _CALL_TRACE)
_MEMORY_STATE = many(S.MEMORY_STATE, S.NUMBERS, S.BYTES)

# --- Whole reports ---

_PANIC = seq(
    many(S.PANIC_DETAIL, S.FTRACE),
    # A panic that follows an oops prints no stack.
    either(_DUMP_STACK, S.PANIC_DETAIL, S.PANIC_END),
    many(S.PANIC_DETAIL, S.FTRACE, S.PANIC_END),
)
_OOPS_END = seq(
    usual(_MODULES),
    many(S.FTRACE),
    opt(S.FAULT_CR2),
    rare(_CODE),
    many(S.LAST_IP, S.FAULT_CR2, S.LOCKS_HELD, S.CONTEXT, S.AFTERMATH),
    S.END,
    # x86 prints the first oops's registers again since 4.18.
    opt(either(seq(_X86_KERNEL, _X86_CONTROL), _I386)),
    many(S.AFTERMATH),
)
_AFTER_DIE = seq(
    many(S.DIE_DETAIL, S.FTRACE),
    rare(_MODULES),
    _WHO,
    _registers_and_trace(_REGISTERS, rare(_MODULES), _AFTER_REGISTERS, rare(_CODE)),
    # s390 panics before it prints an end marker.
    either(_OOPS_END, odd(_LAST_BRANCH, opt(_HELD_LOCKS, S.END))),
)
_BEFORE_DIE = many(S.FAULT_DETAIL, S.PAGE_TABLE, odd(S.DIE_DETAIL))
_AFTER_BUG = seq(either(S.TRAP, odd(S.DIE)), _AFTER_DIE)
_AFTER_WARN = seq(
    many(S.HINT),
    rare(S.HARDWARE),
    _MODULES,
    _WHO,
    _registers_and_trace(usual(_REGISTERS), _AFTER_REGISTERS),
    rare(_CODE),
    many(S.IRQ_STAMP, S.CONTEXT, _LAST_BRANCH, S.LOCKS_HELD, S.LOCK),
    S.END,
)
_WARN_OR_BUG = seq(
    opt(S.CUT),
    either(
        seq(S.WARN, _AFTER_WARN),
        seq(opt(S.BUG_AT), _AFTER_BUG),
        odd(S.FAULT, _BEFORE_DIE, S.DIE, _AFTER_DIE),
    ),
)
_SANITIZER_NOTE = either(
    seq(S.LABEL, many(S.SANITIZER), _STORED_TRACE),
    S.SANITIZER,
    S.PAGE,
    S.SHADOW,
    S.AFTERMATH,
    odd(S.FRAME),
)
_SANITIZER_NOTES = many(_SANITIZER_NOTE)
_LOCKDEP_NOTES = many(
    seq(S.LOCK_LABEL, _STORED_TRACE),
    *(S.LOCKDEP, S.VERSION, S.LOCKS_HELD, _LOCK, S.LOCK_PIECE, S.IRQ_STAMP),
    *(S.INDENTED, S.MODULE_NAMES, odd(S.FRAME)),
)
_SLAB_NOTES = many(
    S.LOCKDEP, S.SANITIZER, S.PAGE, S.AFTERMATH, seq(either(S.SLAB_TRACK, S.LABEL), _STORED_TRACE)
)


class Grammar(IntEnum):
    """The families of dump."""

    FAULT = auto()
    BUG = auto()
    DIE = auto()
    WARN = auto()
    EXPLAINED = auto()
    RUST = auto()
    PANIC = auto()
    KASAN = auto()
    SANITIZER = auto()
    UBSAN = auto()
    LEAK = auto()
    LEAKED_OBJECT = auto()
    SLAB = auto()
    LOCKDEP = auto()
    ATOMIC = auto()
    LOCKUP = auto()
    RCU_STALL = auto()
    HUNG_TASK = auto()
    OUT_OF_MEMORY = auto()
    MACHINE_CHECK = auto()
    ONE_LINE = auto()
    STACK = auto()
    UNKNOWN = auto()
    OTHER_CPU = auto()
    TASK = auto()
    MEM_INFO = auto()
    LOCKS = auto()
    WORKQUEUES = auto()
    HEADLESS = auto()


OOPSES = frozenset({Grammar.FAULT, Grammar.BUG, Grammar.DIE})

_SCRIPTS: dict[Grammar, Script] = {
    Grammar.FAULT: seq(_BEFORE_DIE, S.DIE, _AFTER_DIE),
    Grammar.BUG: _AFTER_BUG,
    Grammar.DIE: _AFTER_DIE,
    Grammar.WARN: _AFTER_WARN,
    Grammar.EXPLAINED: _WARN_OR_BUG,
    Grammar.RUST: seq(opt(either(S.CHATTER, S.NAME, S.HINT, S.INDENTED)), _WARN_OR_BUG),
    Grammar.PANIC: _PANIC,
    # Another report's opening rule looks like this one's closing rule, so notes may go on after it.
    Grammar.KASAN: seq(
        usual(S.ACCESS),
        many(S.SANITIZER, S.PAGE, S.AFTERMATH),
        _DUMP_STACK,
        _SANITIZER_NOTES,
        S.RULE,
        rare(_SANITIZER_NOTE, _SANITIZER_NOTES, S.RULE),
        opt(S.AFTERMATH),
    ),
    Grammar.SANITIZER: seq(
        _STORED_TRACE,
        _SANITIZER_NOTES,
        _IRQ_STAMPS,
        _WHO,
        opt(_REGISTERS, opt(_CALL_TRACE)),
        S.RULE,
        opt(S.AFTERMATH),
    ),
    Grammar.UBSAN: seq(many(S.UBSAN), _DUMP_STACK, either(S.RULE, S.END)),
    Grammar.LEAK: seq(S.LEAKED_OBJECT, many(S.SANITIZER), S.LABEL, S.FRAME, _STORED_TRACE),
    Grammar.LEAKED_OBJECT: seq(many(S.SANITIZER), S.LABEL, S.FRAME, _STORED_TRACE),
    Grammar.SLAB: seq(
        _SLAB_NOTES,
        either(seq(opt(_MODULES), _DUMP_STACK), seq(opt(S.CUT), S.WARN, _AFTER_WARN)),
        many(S.SANITIZER, S.AFTERMATH),
    ),
    Grammar.LOCKDEP: seq(_LOCKDEP_NOTES, _DUMP_STACK),
    Grammar.ATOMIC: seq(
        many(S.ATOMIC),
        _HELD_LOCKS,
        opt(_MODULES),
        _IRQ_STAMPS,
        opt(S.ATOMIC, opt(either(S.FRAME, S.ADDRESS))),
        _DUMP_STACK,
    ),
    Grammar.LOCKUP: seq(many(S.RCU), usual(_MODULES), _IRQ_STAMPS, _SHOW_REGS, many(S.RCU)),
    Grammar.RCU_STALL: many(S.RCU, _SHOW_TASK, odd(_EITHER_DUMP), odd(_CALL_TRACE)),
    Grammar.HUNG_TASK: seq(
        usual(S.VERSION),
        many(S.HUNG),
        _SHOW_TASK,
        many(seq(S.HUNG, rare(_SHOW_TASK)), S.RCU),
        _HELD_LOCKS,
    ),
    Grammar.OUT_OF_MEMORY: seq(
        many(S.MEMORY_STATE),
        _DUMP_STACK,
        opt(S.MEM_INFO),
        _MEMORY_STATE,
        many(S.OOM_KILL, S.MEMORY_STATE, S.INDENTED),
    ),
    Grammar.MACHINE_CHECK: many(S.MCE, S.HARDWARE_ERROR),
    Grammar.ONE_LINE: seq(),
    Grammar.STACK: seq(opt(S.ASIDE), _ANY_DUMP),
    Grammar.UNKNOWN: _ANY_DUMP,
    Grammar.OTHER_CPU: seq(
        either(_EITHER_DUMP, _SHOW_TASK), many(S.RCU, S.PANIC_DETAIL, S.FTRACE, odd(S.PANIC_END))
    ),
    Grammar.TASK: seq(many(S.TASK_DETAIL, S.MEMORY), _CALL_TRACE),
    Grammar.MEM_INFO: _MEMORY_STATE,
    Grammar.LOCKS: seq(many(S.LOCKS_HELD, _LOCK), opt(S.RULE)),
    Grammar.WORKQUEUES: many(S.WORKQUEUE),
    # Whatever is left of an oops, a WARN or a plain stack dump.
    Grammar.HEADLESS: seq(
        opt(_MODULES),
        opt(_WHO),
        opt(_REGISTERS),
        _AFTER_REGISTERS,
        _CALL_TRACE,
        rare(opt(_MODULES), opt(_CODE), many(S.LAST_IP, S.FAULT_CR2, S.IRQ_STAMP), S.END),
    ),
}


@cache
def start_of(grammar: Grammar) -> Place:
    """The place just after a dump's first line."""
    return compile_script(_SCRIPTS[grammar])
