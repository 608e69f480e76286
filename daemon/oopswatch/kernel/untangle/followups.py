"""Dumps that prove to be one incident only once they have been read whole.

incidents.py decides what a header alone can tell. The rules here also need a task or a stack.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.limits import MAX_PAUSE_TO_SEQUEL_S, REACH_SEQUEL
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import is_task_exit
from oopswatch.kernel.linux.schema import Oops, Panic
from oopswatch.kernel.untangle.dump import Dump, Origin


class Printed(NamedTuple):
    """What a dump turned out to hold."""

    dump: Dump
    """As it was after its last line."""
    tokens: Sequence[Token]

    @property
    def has_body(self) -> bool:
        """Whether it got as far as a task, registers or a stack."""
        return any(token.shape.is_dump_only for token in self.tokens)


def find_parents(printed: Mapping[Origin, Printed]) -> dict[Origin, Origin]:
    """For each dump that is part of another's incident, that other one.

    `printed` has the first dump of each incident, and the dumps of none, in the order they began.
    """
    parents: dict[Origin, Origin] = {}
    oopses: dict[str | None, Printed] = {}
    before: Printed | None = None
    for origin, each in printed.items():
        oops = oopses.get(each.dump.pid)
        if before and isinstance(origin.family, Panic) and _leads_to_panic(before, each):
            parents[before.dump.origin] = origin
        elif oops and (origin.family.proof or _is_from_dying_task(oops, each)):
            parents[origin] = parents.get(oops.dump.origin, oops.dump.origin)
        elif before and _is_recursive_fault(before, each, before.dump.origin in parents):
            parents[origin] = parents.get(before.dump.origin, before.dump.origin)
        # Every CPU's idle task has the PID 0.
        if isinstance(origin.family, Oops) and each.dump.pid not in (None, "0"):
            oopses[each.dump.pid] = each
        before = each
    return parents


def _leads_to_panic(earlier: Printed, panic: Printed) -> bool:
    """Whether a dump without a header is the state that an architecture prints before it panics."""
    dump, header = earlier.dump, panic.tokens[0]
    if dump.origin.header or not (dump.origin.is_headless or dump.origin.token.shape.is_dump_only):
        return False
    if any(token.shape is shapes.END for token in earlier.tokens) or not earlier.has_body:
        return False
    is_same_task = None in (dump.pid, panic.dump.pid) or dump.pid == panic.dump.pid
    # Xen prints more state, and why it stops, between its stack and its panic.
    is_near = header.caller is not None or 0 < panic.dump.origin.start - dump.last <= REACH_SEQUEL
    return is_same_task and is_near and dump.caller == header.caller and _is_prompt(dump, header)


def _is_from_dying_task(oops: Printed, later: Printed) -> bool:
    """Whether the task that an oops kills printed the later report while it died."""
    if later.dump.origin.header is None:
        return False
    is_inside = later.dump.origin.start < oops.dump.last
    if any(map(is_task_exit, later.dump.stack)) and not is_inside:
        return True
    is_nested = isinstance(later.dump.origin.family, Oops) and (is_inside or not oops.dump.ended)
    is_prompt = not oops.dump.has_paused_before(later.tokens[0])
    counts = _oops_count(oops), _oops_count(later)
    return is_nested and is_prompt and counts[0] not in (None, counts[1])


def _is_recursive_fault(earlier: Printed, later: Printed, is_recursing: bool) -> bool:
    """Whether a fault that got no further than its first lines only repeats the one before it."""
    first, second = earlier.dump.origin, later.dump.origin
    if (
        not (second.token.shape is shapes.FAULT and isinstance(first.family, Oops))
        or later.has_body
    ):
        return False
    if earlier.dump.ended or earlier.dump.caller != second.token.caller:
        return False
    if None in (earlier.dump.uptime_s, second.token.uptime_s):
        return False
    # CPUs that fault at once mix their first lines. One that recurses prints a few in turn.
    is_in_turn = len(earlier.tokens) > 1
    is_repeat = first.header is second.header and is_in_turn and not earlier.has_body
    return (is_repeat or is_recursing) and _is_prompt(earlier.dump, second.token)


def _is_prompt(dump: Dump, token: Token) -> bool:
    if dump.uptime_s is None or token.uptime_s is None:
        return True
    return abs(token.uptime_s - dump.uptime_s) <= MAX_PAUSE_TO_SEQUEL_S


def _oops_count(printed: Printed) -> str | None:
    """The number in `[#2]`, which tells a nested oops from the first oops of another boot."""
    lines = (token.text for token in printed.tokens if "[#" in token.text)
    return next((line.partition("[#")[2].partition("]")[0] for line in lines), None)
