"""The shapes of line that dumps are made of. Grammars are written in these.

A shape that only one architecture or family uses may be defined in that one's file.
"""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class Shape:
    """What a line looks like, before anything is known about who printed it."""

    name: str
    _: KW_ONLY
    is_commonplace: bool = False
    """Other messages share it, or it comes without a dump."""
    is_dump_only: bool = False
    """Only a dump prints it. If no open dump wants it, the beginning of one was missed."""
    is_tail: bool = False
    """It commonly comes after the point at which its dump could have ended."""
    is_reprinted: bool = False
    """It is printed again after an oops's end marker."""
    ends_lines: bool = False
    """The rest of a folded line can look like it."""
    arch: str | None = None
    """The architecture that it proves."""
    values: str = ""
    """A regular expression whose named groups become the token's `values`."""

    def __repr__(self) -> str:
        return self.name


class Unknown(Shape):
    """A line that no pattern matched."""


class Fragment(Shape):
    """The rest of a line that another CPU's message cut in two."""


class Cut(Shape):
    """A `cut here` line."""


class Hint(Shape):
    """A message that says what went wrong. Several may come before one report."""


class SideDumpStart(Shape):
    """The first line of a dump that is no crash."""


class TraceHeading(Shape):
    """The line above a stack."""


class TraceEntry(Shape):
    """A frame of a stack."""


class Location(Shape):
    """A line other than a frame that names a place in the code."""


class TaskLine(Shape):
    """A line that names a task by its PID."""


class Registers(Shape):
    """A row of registers."""


class UserRegisters(Registers):
    """The first row of those of user space."""


class BareRegisters(Registers):
    """A row that may lack a prefix without being the rest of a folded line."""


class Code(Shape):
    """The bytes of the code around the program counter."""


def registers(name: str, arch: str) -> Shape:
    """The shape of lines of registers that only one architecture prints."""
    return Registers(name, arch=arch, is_dump_only=True)


# Lines that match no pattern.
CHATTER = Unknown("CHATTER", is_commonplace=True)
BLANK = Unknown("BLANK")
INDENTED = Unknown("INDENTED", is_commonplace=True)
NAME = Unknown("NAME", is_commonplace=True)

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
ASIDE = SideDumpStart("ASIDE")
OTHER_CPU = SideDumpStart("OTHER_CPU")
TASK_STATE = SideDumpStart("TASK_STATE")
MEM_INFO = SideDumpStart("MEM_INFO", is_tail=True)
ALL_LOCKS = SideDumpStart("ALL_LOCKS")
ALL_WORKQUEUES = SideDumpStart("ALL_WORKQUEUES")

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
CUT = Cut("CUT", is_commonplace=True)
FAULT_CUT = Cut("FAULT_CUT", is_commonplace=True)
RULE = Shape("RULE")
HINT = Hint("HINT", is_commonplace=True)
END = Shape("END")
AFTERMATH = Shape("AFTERMATH", is_commonplace=True)
PANIC_DETAIL = Shape("PANIC_DETAIL")
PANIC_END = Shape("PANIC_END")

# What happened, and who was running.
FAULT_DETAIL = Shape("FAULT_DETAIL", values=r"^\[0*(?P<fault_address>[0-9a-f]+)\] ")
PAGE_TABLE = Fragment("PAGE_TABLE")
DIE_DETAIL = Shape("DIE_DETAIL", is_commonplace=True, ends_lines=True)
FTRACE = Shape("FTRACE", is_commonplace=True)
MODULES = Shape("MODULES", is_dump_only=True)
MODULE_NAMES = Fragment("MODULE_NAMES", is_commonplace=True)
UNLOADED_MODULES = Shape("UNLOADED_MODULES")
TASK = TaskLine(
    "TASK", is_dump_only=True, values=r"^CPU: +(?P<cpu>\d+)(?:.*? Comm: (?P<comm>\S+))?"
)
TAINT = Shape("TAINT")
HARDWARE = Shape("HARDWARE", is_dump_only=True)
TASK_DETAIL = Shape("TASK_DETAIL", values=r"^Workqueue: \S* +(?P<work_function>[\w.]+)")
VERSION = Shape("VERSION")

# The program counter, and code.
IP = Location("IP", is_dump_only=True, is_reprinted=True, is_tail=True)
INLINE_IP = Shape("INLINE_IP", is_dump_only=True)
USER_IP = Shape("USER_IP", is_dump_only=True, is_tail=True)
LAST_IP = Shape("LAST_IP")
LINK = Location("LINK")
FAULT_CR2 = Shape("FAULT_CR2")
CODE = Code("CODE", is_reprinted=True, is_tail=True)
CODE_START = Code("CODE_START")
BYTES = Fragment("BYTES", is_commonplace=True, is_tail=True)
MEMORY = Shape("MEMORY", is_commonplace=True, ends_lines=True)

# Stacks.
TRACE = TraceHeading("TRACE", is_dump_only=True)
LABEL = TraceHeading("LABEL")
FRAME = TraceEntry("FRAME", is_dump_only=True)
GUESS = TraceEntry("GUESS", is_dump_only=True)
"""A frame that the unwinder marked with `?`."""
BOTTOM = TraceEntry("BOTTOM", is_dump_only=True)
"""A frame at which a stack ends."""
ADDRESS = Shape("ADDRESS", ends_lines=True)
TASK_OPEN = Shape("TASK_OPEN", is_dump_only=True)
TASK_CLOSE = Shape("TASK_CLOSE", is_tail=True)
CONTEXT = Location("CONTEXT")
LAST_BRANCH = Shape("LAST_BRANCH")

# The prose of reports.
ACCESS = TaskLine("ACCESS")
SANITIZER = Shape("SANITIZER")
SHADOW = Shape("SHADOW")
PAGE = Hint("PAGE")
UBSAN = Shape("UBSAN")
LOCKDEP = Shape("LOCKDEP", is_commonplace=True)
LOCK_LABEL = TraceHeading("LOCK_LABEL")
LOCKS_HELD = Shape("LOCKS_HELD")
LOCK = Shape("LOCK")
LOCK_PIECE = Fragment("LOCK_PIECE", is_commonplace=True)
IRQ_STAMP = Shape("IRQ_STAMP")
ATOMIC = TaskLine("ATOMIC")
RCU = Shape("RCU", is_commonplace=True)
HUNG = Shape("HUNG")
WORKQUEUE = Shape("WORKQUEUE")
MEMORY_STATE = Shape("MEMORY_STATE", is_commonplace=True, is_tail=True)
NUMBERS = Shape("NUMBERS", ends_lines=True, is_commonplace=True, is_tail=True)
MCE = Shape("MCE")

PANIC_LINES = frozenset({PANIC, PANIC_END})
"""Either shows that the kernel has panicked."""

OF_OWN_TASK = frozenset({TASK, LOCKS_HELD})
"""The task that these name must be the dump's."""

CODE_BYTES = 64
"""In a whole `Code:` line of x86."""
