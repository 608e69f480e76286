"""The records in which knowledge of the kernel's output is written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.grammar import Grammar
from oopswatch.kernel.linux.shapes import Shape

Patterns = Mapping[Shape, Mapping[str, str]]
"""For each shape, the regular expressions that spell it, each with an example line.

A pattern is matched at the start of the line, without its indent. Those that start with a literal
character are tried before the others; within each group, the first to match decides.
"""

WORD = r"[0-9a-f]{8,16}\b"
"""A machine word in hex."""

BAD_ACCESS = "bad-access"
"""The alias that ties together the ways in which one bad pointer can show."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Architecture:
    """What one architecture prints differently. Each list of functions is a regular expression."""

    name: str
    patterns: Patterns
    registers: Grammar
    """What show_regs() prints after the task's lines."""
    omits_trace_heading: bool = False
    """Whether the frames may follow the registers with no `Call Trace:` line."""
    interrupted: Grammar | None = None
    """The registers of interrupted kernel code, printed in the middle of a call trace."""
    entry_state: Grammar | None = None
    """The user's registers, printed at the end of a call trace."""
    oops_ending: Grammar | None = None
    """What ends an oops that has no end marker."""
    after_oops: Grammar | None = None
    """What follows an oops's end marker."""
    trap_code: str = ""
    """What a `Code:` line holds if WARN or BUG raised the exception."""
    bottom_functions: str = ""
    """Where a stack ends: at the entry from user mode, or at the start of a thread."""
    signature: str = ""
    """What identifies it without registers: in the release, or in entry code's name or file."""
    timer_functions: str = ""
    """The entry of the timer interrupt."""
    kasan_shadow_offsets: tuple[int, ...] = ()
    """In each layout, highest first. An address's shadow byte is at `offset + address / 8`."""


class StackStart(Enum):
    """Where a dump's own stack starts."""

    PROGRAM_COUNTER = auto()
    TRAP = auto()
    """At a trap instruction that the kernel executed on purpose."""
    DUMP_STACK = auto()
    """In dump_stack()."""
    FIRST_LINE = auto()
    """Right under the dump's first line, with no heading."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Family:
    """Dumps that print the same lines in the same order, and the traits that they share."""

    name: str
    grammar: Grammar = field(repr=False)
    """What follows the first line."""
    preamble: frozenset[Shape] = frozenset()
    """What may be printed before the first line."""
    reporters: str = ""
    """A regular expression for the functions that print it, and so are on no other's stack."""
    proof: str = ""
    """If given, it is a crash only if its stack has a function that matches this."""
    stack_start: StackStart = StackStart.PROGRAM_COUNTER
    spans_tasks: bool = False
    """It shows several tasks, so another PID is no sign of another dump."""
    prints_numbers: bool = False
    """Pieces of its lines can look like bytes of code."""
    can_panic_at_once: bool = False
    """When set to panic, it leaves its stack for the panic to print."""
    can_oops: bool = False
    """It follows pointers while it prints, so an oops in its middle is part of it."""


class Oops(Family):
    """It kills the task: a panic may follow after a pause, and registers after the end marker."""


class Panic(Family):
    """It stops the machine, and so cuts short the report that caused it."""


class Fatal(Family):
    """The kernel panics right after it, with any message."""


class Stall(Family):
    """Other CPUs' and tasks' dumps may follow it after some chatter."""


class OpenStall(Stall):
    """It has no last line, and carries on after another CPU's stack."""


class UnknownFamily(Family):
    """Nothing is known of it, so its body must follow its first line at once."""


class Blame(Enum):
    """Where the function to blame is looked for."""

    NOBODY = auto()
    INNERMOST = auto()
    """The header's function, the program counter, then the call trace."""
    NAMED = auto()
    """The report says which."""
    DISPATCHED = auto()
    """The top of the stack is a random sample: take what the nearest dispatcher called."""
    INTERRUPTED = auto()
    """As DISPATCHED, in what the timer interrupt found running."""
    EXCEPTION = auto()
    """As INNERMOST, below the first program counter in the trace."""
    WAITER = auto()
    """The first function that is not itself a way of waiting."""
    LOCK_TAKER = auto()
    """Where the first lock that the report lists was taken."""
    LOCK_CYCLE = auto()
    """Where the two locks that close the cycle were taken."""
    EVERY_TRACE = auto()
    """Each trace in the order printed."""
    PRECEDING = auto()
    """As INNERMOST if a dump without a header came just before it, else nobody."""
    ALLOCATOR = auto()
    """The trace that allocated the page."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Naming:
    """How a crash is titled and ranked."""

    kind: str
    severity: Severity = "error"
    title: str
    """A format: `{function}`, and the groups of the pattern that chose this naming."""
    blame: Blame = Blame.INNERMOST
    skip: str = ""
    """Functions never blamed for this kind, besides those in functions.py."""
    alias: str | tuple[str, ...] = ""
    """Ties other symptoms to this bug: `bad-access` gives the key `bad-access in f`."""
    per_machine: bool = False
    """It is a fault of one machine, not a bug in the code. The group `device` names the part."""
    hardware_fault: bool = False
    explanation: str = ""
    """For a fault, what it means in plain words: a format, like the title."""
    details: tuple[str, ...] = ()
    """Searched for in each line of the report. Their groups add to those of the header."""

    @property
    def aliases(self) -> tuple[str, ...]:
        """`alias` as a tuple."""
        return tuple(filter(None, [self.alias])) if isinstance(self.alias, str) else self.alias


@dataclass(frozen=True, eq=False, kw_only=True)
class Header(Naming):
    """The first line of a crash."""

    pattern: str
    """Matched at the start of the line. The first header to match decides."""
    trigger: str | tuple[str, ...]
    """A literal that the line holds, for the scan to find. With several, any one will do."""
    example: str
    family: Family
    shape: Shape = shapes.HEAD
    needs_body: bool = False
    """Anybody might print such a line: it is a crash only if a kernel dump follows."""
    is_late: bool = False
    """It is a later line of its report, and starts a crash only if the first ones were lost."""
    floats: bool = False
    """It starts with free text, so it cannot tell where an unknown prefix ends."""
    follows: frozenset[str] = frozenset()
    """After a crash of one of these kinds, or in one of these functions, it is part of that."""
    follows_any: bool = False
    """It is part of whatever crash came before it, unless that is a mere notice."""
    causes: frozenset[Family] = frozenset()
    """Of several crashes that a panic could follow, it prefers one of these families."""
    victim_pid: str | None = None
    """A panic follows from the crash that killed this task."""
    related_folder: str = ""
    """A fault is one incident with a WARN from this source folder, whichever comes first."""
    aftermath: str = ""
    """A regular expression for the failures that this notice brings about at once on its device."""
    is_preface: bool = False
    """It only announces a fault. The next one says how bad that is."""
    is_custom: bool = False
    """A user wrote it: the pattern is in RE2's syntax, and may match anywhere in the line."""

    @property
    def triggers(self) -> tuple[str, ...]:
        """`trigger` as a tuple."""
        return (self.trigger,) if isinstance(self.trigger, str) else self.trigger

    @property
    def is_catch_all(self) -> bool:
        """Whether it matches so much that it must be tried after all other headers."""
        return self.floats and self.needs_body


@dataclass(frozen=True, eq=False, kw_only=True)
class Variant(Naming):
    """A more telling name for a crash, chosen by a line other than its header."""

    of: str
    """The kind of the header."""
    when: str
    """Searched for in the lines that say where the crash happened.

    In a machine fault it is searched for in all the lines close to the header, joined by newlines.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class Marker:
    """A line with which a test runner announces a test's start or its end."""

    runner: str
    """Each runner runs one test at a time, possibly inside a test of another."""
    pattern: str
    """Searched for in the line. The group `test` names the test; an end may leave it out."""
    trigger: str | tuple[str, ...]
    example: str
    name: str = "{test}"
    ends: bool = False
    is_custom: bool = False

    @property
    def triggers(self) -> tuple[str, ...]:
        """`trigger` as a tuple."""
        return (self.trigger,) if isinstance(self.trigger, str) else self.trigger


class SideDump(NamedTuple):
    """A dump that is no crash, such as another CPU's stack."""

    family: Family
    name: str
    part_of: frozenset[str] = frozenset()
    """The kinds of crash that it belongs to, if it follows one."""
    resumes: bool = False
    """Whether an open-ended report carries on from it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Formats:
    """All that a parser recognises."""

    patterns: tuple[Patterns, ...]
    headers: tuple[Header, ...]
    variants: tuple[Variant, ...]
    side_dumps: Mapping[Shape, SideDump]
    """By the shape of their first line."""
    headless: Family
    """For a dump whose first lines were not seen."""
    triggers: tuple[str, ...]
    """For the lines other than headers that the scan must find."""

    @property
    def families(self) -> set[Family]:
        """Every family that a dump can be of."""
        of_headers = {each.family for each in self.headers}
        return {self.headless, *of_headers, *(each.family for each in self.side_dumps.values())}
