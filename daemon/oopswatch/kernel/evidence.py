"""How well a line fits a dump, apart from its grammar.

Costs are roughly negative log-likelihoods: 0 is unremarkable, 3 is a missing line, and at 8 the
line is more likely to be from a dump whose beginning was never seen.
"""

from math import inf

from oopswatch.kernel.dump import CODE_BYTES, Dump, function_in, pid_in
from oopswatch.kernel.grammars import Grammar
from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import FRAMES, X86_STATE, Shape

MAX_PAUSE_S = 30.0
"""By the log's own clock. The longest pause in a real report is the 10 s wait for an NMI."""

REACH_UNFINISHED = 1000
REACH_ENDED = 200
"""How many other lines may come between two of a dump's own."""

_COST_PER_LINE_WAITED = 0.03
_MAX_WAITING_COST = 3.0
_MANY_TASKS = frozenset({Grammar.RCU_STALL, Grammar.LOCKUP})
_OOPSES = frozenset({Grammar.FAULT, Grammar.BUG, Grammar.DIE})
_CHECKED = frozenset({Shape.TASK, Shape.IP, Shape.BYTES, Shape.LOCKS_HELD})


def is_within_reach(dump: Dump, record: Record, index: int) -> bool:
    """Whether the dump could still be printing, by distance in lines and in time."""
    if index - dump.last > (REACH_ENDED if dump.ended else REACH_UNFINISHED):
        return False
    then, now = dump.uptime_s, record.uptime_s
    return then is None or now is None or abs(now - then) <= MAX_PAUSE_S


def mismatch(dump: Dump, record: Record, index: int) -> float:
    """The cost of giving the record to the dump; infinite if it cannot be the dump's."""
    waited = index - dump.last - 1
    cost = 0.0
    if waited:
        if not is_within_reach(dump, record, index):
            return inf
        cost = min(_MAX_WAITING_COST, waited * _COST_PER_LINE_WAITED)
        if dump.ended and record.shape in FRAMES and dump.place.finished:
            cost += 0.3 * waited
    if record.caller != dump.caller and record.caller and dump.caller:
        # An exception can move a task's output to its CPU's id, but never to another task's.
        if record.caller[0] == dump.caller[0] or dump.ended:
            return inf
        cost += 6.0
    then, now = dump.uptime_s, record.uptime_s
    if then is not None and now is not None:
        # With interrupts off, a CPU's clock can stand still for a whole report.
        cost += (
            -3.0
            if now == then
            else 0.0
            if 0 < now - then <= MAX_PAUSE_S
            else _clock_jump(now - then)
        )
    if dump.code_bytes or record.shape in _CHECKED:
        cost += _inconsistency(dump, record)
    if dump.ended and record.shape in X86_STATE and dump.origin.grammar in _OOPSES:
        # What follows an oops's end is a copy of the registers of this boot's first oops.
        cost += -1.0 if record.is_echo else 3.0
    return cost


def _clock_jump(seconds: float) -> float:
    return 2.0 if -MAX_PAUSE_S <= seconds < 0 else inf


def _inconsistency(dump: Dump, record: Record) -> float:
    shape = record.shape
    if shape is Shape.BYTES:
        if dump.origin.grammar in (Grammar.MEM_INFO, Grammar.OUT_OF_MEMORY):
            return 1.0
        total = max(dump.code_bytes, 0) + len(record.text.split())
        # `Code:` has a space after each byte; hex dumps have it before.
        return (
            inf if not dump.code_bytes or total > CODE_BYTES else 2.0 * record.text.startswith(" ")
        )
    if dump.code_bytes:
        return 2.0
    if shape is Shape.IP:
        expected = None if dump.stack else dump.origin.function
        found = expected and function_in(record)
        return 0.0 if not found else -3.0 if found == expected else 4.0
    if dump.pid and dump.origin.grammar not in _MANY_TASKS and (pid := pid_in(record.text)):
        return -3.0 if pid == dump.pid else 9.0
    return 0.0
