"""The shapes of line that dumps are made of. Grammars are written in these.

A shape that only one architecture or family uses may be defined in that one's file.
"""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class Shape:
    """What a line looks like, before anything is known about who printed it."""

    name: str
    _: KW_ONLY
    is_unknown: bool = False
    """No pattern matched it."""
    is_commonplace: bool = False
    """Other messages share it, or it comes without a dump."""
    is_dump_only: bool = False
    """Only a dump prints it. If no open dump wants it, the beginning of one was missed."""
    is_fragment: bool = False
    """The rest of a line that another CPU's message cut in two."""
    is_frame: bool = False
    is_cut: bool = False
    """A `cut here` line."""
    is_hint: bool = False
    """A message that says what went wrong. Several may come before one report."""
    is_tail: bool = False
    """It commonly comes after the point at which its dump could have ended."""
    is_reprinted: bool = False
    """It is printed again after an oops's end marker."""
    is_never_folded: bool = False
    """It may lack a prefix without being the rest of a folded line."""
    ends_lines: bool = False
    """The rest of a folded line can look like it."""
    starts_side_dump: bool = False
    starts_trace: bool = False
    names_function: bool = False
    """The lexer reads a code location from it."""
    names_task: bool = False
    """It says which task the dump is about."""
    checks_task: bool = False
    """The task that it names must be the dump's."""
    holds_registers: bool = False
    holds_code: bool = False
    arch: str | None = None
    """The architecture that it proves."""
    is_user_mode: bool = False
    values: str = ""
    """A regular expression whose named groups become the token's `values`."""
    full_bytes: int = 0
    """How many bytes of code the line holds when it is whole."""

    def __repr__(self) -> str:
        return self.name


def registers(name: str, arch: str) -> Shape:
    """The shape of lines of registers that only one architecture prints."""
    return Shape(name, arch=arch, holds_registers=True, is_dump_only=True)


# Lines that match no pattern.
CHATTER = Shape("CHATTER", is_unknown=True, is_commonplace=True)
BLANK = Shape("BLANK", is_unknown=True)
INDENTED = Shape("INDENTED", is_unknown=True, is_commonplace=True)
NAME = Shape("NAME", is_unknown=True, is_commonplace=True)

# Lines that start a crash. All but the first can also continue one.
HEAD = Shape("HEAD")
WARN = Shape("WARN")
BUG_AT = Shape("BUG_AT")
FAULT = Shape("FAULT")
DIE = Shape("DIE")
TRAP = Shape("TRAP")
PANIC = Shape("PANIC")
LEAKED_OBJECT = Shape("LEAKED_OBJECT")
SLAB_TRACK = Shape("SLAB_TRACK")
OOM_KILL = Shape("OOM_KILL", is_tail=True)
HARDWARE_ERROR = Shape("HARDWARE_ERROR")

# Lines that start some other dump.
ASIDE = Shape("ASIDE", starts_side_dump=True)
OTHER_CPU = Shape("OTHER_CPU", starts_side_dump=True)
TASK_STATE = Shape("TASK_STATE", starts_side_dump=True)
MEM_INFO = Shape("MEM_INFO", starts_side_dump=True, is_tail=True)
ALL_LOCKS = Shape("ALL_LOCKS", starts_side_dump=True)
ALL_WORKQUEUES = Shape("ALL_WORKQUEUES", starts_side_dump=True)

# The life of the machine.
BOOT = Shape("BOOT")
SHUTDOWN = Shape("SHUTDOWN")
PSTORE_PART = Shape("PSTORE_PART")
DROPPED = Shape("DROPPED")
REPLAY = Shape("REPLAY", is_commonplace=True)
"""The line before was cut short when the console was taken over, and is printed again."""
DEBUGGER = Shape("DEBUGGER", is_commonplace=True)
"""A line of crash(8) that quotes the kernel."""

# Around a report.
CUT = Shape("CUT", is_cut=True, is_commonplace=True)
FAULT_CUT = Shape("FAULT_CUT", is_cut=True, is_commonplace=True)
RULE = Shape("RULE")
HINT = Shape("HINT", is_commonplace=True, is_hint=True)
END = Shape("END")
AFTERMATH = Shape("AFTERMATH", is_commonplace=True)
PANIC_DETAIL = Shape("PANIC_DETAIL")
PANIC_END = Shape("PANIC_END")

# What happened, and who was running.
FAULT_DETAIL = Shape("FAULT_DETAIL", values=r"^\[0*(?P<fault_address>[0-9a-f]+)\] ")
PAGE_TABLE = Shape("PAGE_TABLE", is_fragment=True)
DIE_DETAIL = Shape("DIE_DETAIL", is_commonplace=True, ends_lines=True)
FTRACE = Shape("FTRACE", is_commonplace=True)
MODULES = Shape("MODULES", is_dump_only=True)
MODULE_NAMES = Shape("MODULE_NAMES", is_commonplace=True, is_fragment=True)
UNLOADED_MODULES = Shape("UNLOADED_MODULES")
TASK = Shape(
    "TASK",
    is_dump_only=True,
    names_task=True,
    checks_task=True,
    values=r"^CPU: +(?P<cpu>\d+)(?:.*? Comm: (?P<comm>\S+))?",
)
TAINT = Shape("TAINT")
HARDWARE = Shape("HARDWARE", is_dump_only=True)
TASK_DETAIL = Shape("TASK_DETAIL", values=r"^Workqueue: \S* +(?P<work_function>[\w.]+)")
VERSION = Shape("VERSION")

# The program counter, and code.
IP = Shape("IP", is_dump_only=True, names_function=True, is_reprinted=True, is_tail=True)
INLINE_IP = Shape("INLINE_IP", is_dump_only=True)
USER_IP = Shape("USER_IP", is_dump_only=True, is_user_mode=True, is_tail=True)
LAST_IP = Shape("LAST_IP")
LINK = Shape("LINK", names_function=True)
FAULT_CR2 = Shape("FAULT_CR2")
CODE = Shape("CODE", holds_code=True, is_reprinted=True, is_tail=True)
CODE_START = Shape("CODE_START", holds_code=True, full_bytes=64)
BYTES = Shape("BYTES", is_commonplace=True, is_fragment=True, is_tail=True)
MEMORY = Shape("MEMORY", is_commonplace=True, ends_lines=True)

# Stacks.
TRACE = Shape("TRACE", is_dump_only=True, starts_trace=True)
LABEL = Shape("LABEL", starts_trace=True)
FRAME = Shape("FRAME", is_frame=True, is_dump_only=True)
GUESS = Shape("GUESS", is_frame=True, is_dump_only=True)
"""A frame that the unwinder marked with `?`."""
BOTTOM = Shape("BOTTOM", is_frame=True, is_dump_only=True)
"""A frame at which a stack ends."""
ADDRESS = Shape("ADDRESS", ends_lines=True)
TASK_OPEN = Shape("TASK_OPEN", is_dump_only=True)
TASK_CLOSE = Shape("TASK_CLOSE", is_tail=True)
CONTEXT = Shape("CONTEXT", names_function=True)
LAST_BRANCH = Shape("LAST_BRANCH")

# The prose of reports.
ACCESS = Shape("ACCESS", names_task=True)
SANITIZER = Shape("SANITIZER")
SHADOW = Shape("SHADOW")
PAGE = Shape("PAGE", is_hint=True)
UBSAN = Shape("UBSAN")
LOCKDEP = Shape("LOCKDEP", is_commonplace=True)
LOCK_LABEL = Shape("LOCK_LABEL", starts_trace=True)
LOCKS_HELD = Shape("LOCKS_HELD", checks_task=True)
LOCK = Shape("LOCK")
LOCK_PIECE = Shape("LOCK_PIECE", is_commonplace=True, is_fragment=True)
IRQ_STAMP = Shape("IRQ_STAMP")
ATOMIC = Shape("ATOMIC", names_task=True)
RCU = Shape("RCU", is_commonplace=True)
HUNG = Shape("HUNG")
WORKQUEUE = Shape("WORKQUEUE")
MEMORY_STATE = Shape("MEMORY_STATE", is_commonplace=True, is_tail=True)
NUMBERS = Shape("NUMBERS", ends_lines=True, is_commonplace=True, is_tail=True)
MCE = Shape("MCE")
