"""Which dumps stay open when another begins."""

from collections.abc import Sequence

from oopswatch.kernel.limits import IDLE_LINES, LINGER_LINES, MAX_OPEN_DUMPS, MAX_PAUSE_S
from oopswatch.kernel.linux.schema import OpenStall, Panic, UnknownFamily
from oopswatch.kernel.untangle.costs import is_within_reach
from oopswatch.kernel.untangle.dump import Dump

_REGISTERS_BEFORE_PANIC = 3
"""A handler that shows the registers and then panics prints at most this many lines between."""


def admit(dumps: Sequence[Dump], new: Dump) -> list[Dump]:
    """The open dumps once `new` has begun."""
    # What a finished panic cut short does not go on.
    panics = [each.origin for each in dumps if each.ended and isinstance(each.origin.family, Panic)]
    kept = [
        dump
        for dump in dumps
        if _has_another_clock(dump, new)
        or (is_within_reach(dump, new.origin.token, new.last) and not _is_superseded(dump, new))
        if not any(each.parent is dump.origin and dump.last < each.start for each in panics)
    ]
    if len(kept) >= MAX_OPEN_DUMPS:
        kept.remove(min(kept, key=lambda dump: (not dump.ended, dump.last)))
    return [*kept, new]


def _has_another_clock(dump: Dump, new: Dump) -> bool:
    """Whether the dump was printing just now by a far different clock, as if one is corrupt.

    It can stay open at no risk, since the new dump's lines are out of its reach.
    """
    then, now = dump.uptime_s, new.uptime_s
    may_go_on = dump.origin.is_headless or not dump.ended
    is_printing = may_go_on and new.last - dump.last <= IDLE_LINES
    return is_printing and then is not None and now is not None and abs(now - then) > MAX_PAUSE_S


def _was_abandoned(dump: Dump, new: Dump) -> bool:
    """Whether the dump had long been silent when another crash began, so that its rest is lost."""
    is_other_task = dump.caller and dump.caller != new.caller
    lacks_clock = dump.uptime_s is None and new.uptime_s is not None
    return (lacks_clock or dump.has_paused_before(new.origin.token)) and not is_other_task


def _is_superseded(dump: Dump, new: Dump) -> bool:
    family, new_family = dump.origin.family, new.origin.family
    both_panic = isinstance(family, Panic) and isinstance(new_family, Panic)
    if dump.ended and (both_panic or new.last - dump.last > LINGER_LINES):
        return True
    # A panic has the console to itself, so one that has long been silent does not go on.
    is_over = isinstance(family, Panic) and new.last - dump.last > LINGER_LINES
    if new.origin.header and not new.origin.parent and (is_over or _was_abandoned(dump, new)):
        return True
    if dump.caller != new.caller or new.origin.is_headless:
        return False
    if isinstance(family, UnknownFamily) and dump.is_unproven:
        return True
    if isinstance(new_family, Panic) and _is_cut_short_by(dump, new):
        return True
    if dump.caller:
        # One task prints one dump at a time, though a second can interrupt an oops.
        return dump.state.is_final or dump.origin.header is None
    return isinstance(new_family, OpenStall) and family is new_family and dump.state.is_final


def _is_cut_short_by(dump: Dump, panic: Dump) -> bool:
    """Whether the lines after a panic's first are the panic's, though the dump could take them."""
    origin = dump.origin
    if origin.is_headless:
        return panic.last - dump.last <= _REGISTERS_BEFORE_PANIC
    if isinstance(origin.family, OpenStall):
        return True
    return origin is panic.origin.parent and origin.family.can_panic_at_once and not dump.stack
