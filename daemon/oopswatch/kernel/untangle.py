"""Step 3: which dumps could take a line. A tangle's readings are made of these choices."""

from collections.abc import Sequence
from operator import itemgetter

from oopswatch.kernel.dump import Dump, Origin, advance, begin
from oopswatch.kernel.evidence import is_unproven, is_within_reach, mismatch
from oopswatch.kernel.grammars import Grammar, start_of
from oopswatch.kernel.kinds import ASIDES
from oopswatch.kernel.limits import MAX_OPEN_DUMPS
from oopswatch.kernel.record import Record
from oopswatch.kernel.script import Place
from oopswatch.kernel.shapes import ARCHITECTURES, FRAMES, Shape

Option = tuple[float, int, Place | None]
"""The cost of a dump taking a record, the dump's slot, and where that leads.
No place means that the line is the dump's, but no part of its grammar."""

by_cost = itemgetter(0)

_HEADLESS_COST = 8.0
_HOPELESS = 10.0
_LINGER = 50
"""A dump that ended this many lines ago is closed when another begins."""

DUMP_ONLY = (
    frozenset(ARCHITECTURES)
    | FRAMES
    | {
        *(Shape.MODULES, Shape.TASK, Shape.HARDWARE, Shape.TRACE, Shape.TASK_OPEN, Shape.IP),
        *(Shape.INLINE_IP, Shape.USER_IP, Shape.RDX, Shape.RBP, Shape.R10, Shape.R13),
    }
)
"""Nothing but a dump prints these, so if no dump wants one, a dump's beginning was missed."""

COMMONPLACE = frozenset(
    {Shape.CHATTER, Shape.NAME, Shape.INDENTED, Shape.MODULE_NAMES, Shape.BYTES, Shape.NUMBERS}
    | {Shape.MEMORY, Shape.HINT, Shape.CUT, Shape.AFTERMATH, Shape.DIE_DETAIL, Shape.LOCK_PIECE}
    | {Shape.MEMORY_STATE, Shape.RCU, Shape.LOCKDEP, Shape.FTRACE}
)
"""Shapes that other messages share, or that come without a dump."""


def cost_of_nobody(record: Record) -> float:
    """The cost of no open dump taking the record."""
    shape = record.shape
    if shape in COMMONPLACE:
        return 2.9
    if shape is Shape.RULE or record.header or shape in ASIDES:
        return 4.4
    return _HEADLESS_COST


def options(dumps: Sequence[Dump], record: Record, index: int) -> list[Option]:
    """Each dump that could take the record."""
    found: list[Option] = []
    shape, caller = record.shape, record.caller
    if shape is Shape.BLANK:
        return found
    for slot, dump in enumerate(dumps):
        if step := dump.place.steps.get(shape):
            cost = step[0] + mismatch(dump, record, index)
            if cost < _HOPELESS:
                found.append((cost, slot, step[1]))
        if (
            not (step and step[0] == 0)
            and caller
            and caller == dump.caller
            and _absorbs(dump, record, index)
        ):
            found.append((cost_of_nobody(record) - 0.5, slot, None))
    return found


def _absorbs(dump: Dump, record: Record, index: int) -> bool:
    """What a task prints in the middle of its own report is part of it."""
    if dump.ended or record.header or record.shape in ASIDES or record.shape is Shape.CUT:
        return False
    return index - dump.last < 50 and is_within_reach(dump, record, index)


def begin_headless(origin: Origin, record: Record) -> Dump:
    """A dump that is first seen at this record, somewhere in its middle."""
    _, place = start_of(Grammar.HEADLESS).steps[record.shape]
    return advance(begin(origin, record), place, record, origin.start)


def admit(dumps: Sequence[Dump], new: Dump, record: Record) -> list[Dump]:
    """The open dumps once `new` has begun."""
    index = new.last
    # What a finished panic cut short does not go on.
    panics = [each.origin for each in dumps if each.ended and each.origin.grammar is Grammar.PANIC]
    kept = [
        dump
        for dump in dumps
        if is_within_reach(dump, record, index)
        and not _is_superseded(dump, new)
        and not any(each.parent is dump.origin and dump.last < each.start for each in panics)
    ]
    if len(kept) >= MAX_OPEN_DUMPS:
        kept.remove(min(kept, key=lambda dump: (not dump.ended, dump.last)))
    return [*kept, new]


def _is_superseded(dump: Dump, new: Dump) -> bool:
    origin = new.origin
    both_panic = origin.grammar is dump.origin.grammar is Grammar.PANIC
    if dump.ended and (both_panic or new.last - dump.last > _LINGER):
        return True
    if dump.caller != new.caller or origin.grammar is Grammar.HEADLESS:
        return False
    if dump.origin.grammar is Grammar.UNKNOWN and is_unproven(dump):
        return True
    if dump.caller:
        # One task prints one dump at a time, though a second can interrupt an oops.
        return dump.place.finished or dump.origin.header is None
    if origin.grammar is Grammar.RCU_STALL:
        return dump.origin.grammar is Grammar.RCU_STALL and dump.place.finished
    # A check that is set to panic does so at once, and leaves the stack for the panic to print.
    if origin.grammar is not Grammar.PANIC or dump.origin is not origin.parent:
        return False
    return dump.origin.grammar is Grammar.ATOMIC or (
        dump.origin.grammar is Grammar.WARN and not dump.stack
    )
