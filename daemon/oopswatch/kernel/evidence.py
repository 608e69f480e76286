"""How well a line fits a dump, apart from its grammar.

Costs are roughly negative log-likelihoods: 0 is unremarkable, 3 is a missing line, and at 8 the
line is more likely to be from a dump whose beginning was never seen.
"""

from collections.abc import Callable
from math import inf

from oopswatch.kernel.dump import CODE_BYTES, Dump, function_in, pid_in
from oopswatch.kernel.grammars import OOPSES, Grammar
from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import FRAMES, X86_STATE, Shape

MAX_PAUSE_S = 30.0
"""By the log's own clock. The longest pause in a real report is the 10 s wait for an NMI."""

_MAX_PAUSE_UNPROVEN_S = 0.5

REACH_UNFINISHED = 1000
REACH_ENDED = 200
_REACH_UNPROVEN = 12
"""How many other lines may come between two of a dump's own."""

_IDLE_LINES = 12
"""A dump that has ended prints any tail within this many lines."""

_COST_PER_LINE_WAITED = 0.03
_MAX_WAITING_COST = 3.0
_PROMPT_TAILS = FRAMES | X86_STATE
_USUAL_TAILS = X86_STATE | {
    *(Shape.USER_IP, Shape.USER_RSP, Shape.FLAGS, Shape.TASK_CLOSE),
    *(Shape.MEM_INFO, Shape.MEMORY_STATE, Shape.NUMBERS, Shape.BYTES, Shape.OOM_KILL),
}
_MANY_TASKS = frozenset({Grammar.RCU_STALL, Grammar.LOCKUP})


def is_unproven(dump: Dump) -> bool:
    """Whether all it has is a line that anybody might have printed."""
    header = dump.origin.header
    return dump.last == dump.origin.start and header is not None and header.needs_body


def is_within_reach(dump: Dump, record: Record, index: int) -> bool:
    """Whether the dump could still be printing, by distance in lines and in time."""
    reach = REACH_ENDED if dump.ended else REACH_UNFINISHED
    if index - dump.last > (_REACH_UNPROVEN if is_unproven(dump) else reach):
        return False
    then, now = dump.uptime_s, record.uptime_s
    if dump.origin.grammar is Grammar.UNKNOWN and is_unproven(dump) and now is not None:
        return then is not None and abs(now - then) <= _MAX_PAUSE_UNPROVEN_S
    return then is None or now is None or abs(now - then) <= MAX_PAUSE_S


def is_idle(dump: Dump, printing: Dump) -> bool:
    """Whether the dump is no rival for the lines that `printing` expects next."""
    if dump.caller and printing.caller and dump.caller != printing.caller:
        return True
    return dump.ended and printing.last - dump.last > _IDLE_LINES


def is_plain_sequel(dump: Dump, record: Record) -> bool:
    """Whether a record that directly follows the dump's last has nothing in it to check."""
    then, now = dump.uptime_s, record.uptime_s
    in_time = then is None or now is None or now - then <= MAX_PAUSE_S
    return in_time and dump.caller == record.caller and record.shape not in _CHECKS


def mismatch(dump: Dump, record: Record, index: int) -> float:
    """The cost of giving the record to the dump; infinite if it cannot be the dump's."""
    waited = index - dump.last - 1
    if (waited or is_unproven(dump)) and not is_within_reach(dump, record, index):
        return inf
    cost = 0.0
    if waited:
        cost = min(_MAX_WAITING_COST, waited * _COST_PER_LINE_WAITED)
        if dump.ended and record.shape in _PROMPT_TAILS and dump.place.finished:
            cost += 0.3 * waited
    if record.caller != dump.caller and record.caller and dump.caller:
        # An exception can move a task's output to its CPU's id, but never to another task's.
        if record.caller[0] == dump.caller[0] or dump.ended:
            return inf
        cost += 6.0
    then, now = dump.uptime_s, record.uptime_s
    if then is not None and now is not None:
        cost += _clock(now - then)
    if check := _CHECKS.get(record.shape):
        cost += check(dump, record)
    if dump.code_bytes is not None and record.shape is not Shape.BYTES:
        cost += 2.0
    return cost + _after_the_end(dump, record) if dump.ended else cost


def _after_the_end(dump: Dump, record: Record) -> float:
    if record.shape in X86_STATE and dump.origin.grammar in OOPSES:
        # What follows an oops's end is a copy of the registers of this boot's first oops.
        return 0.0 if record.is_echo else 3.0
    return 2.5 * is_overtaken(dump, record)


def is_overtaken(dump: Dump, record: Record) -> bool:
    """Whether the dump was whole when another crash began, and has no usual use for the record.
    Reports follow one another far more often than they overlap."""
    was_whole = dump.done_at is not None and dump.done_at < record.latest_crash
    return was_whole and record.shape not in _USUAL_TAILS


def _clock(seconds: float) -> float:
    """With interrupts off, a CPU's clock can stand still for a report. It rarely runs back."""
    return -3.0 if seconds == 0 else 0.0 if seconds > 0 else 2.0


def _code_piece(dump: Dump, record: Record) -> float:
    if dump.origin.grammar in (Grammar.MEM_INFO, Grammar.OUT_OF_MEMORY):
        return 1.0
    if dump.code_bytes is None or dump.code_bytes + len(record.text.split()) > CODE_BYTES:
        return inf
    # `Code:` has a space after each byte; hex dumps have it before.
    return 2.0 if record.text.startswith(" ") else 0.0


def _code(dump: Dump, record: Record) -> float:
    """On x86, WARN and BUG trap on `ud2`, and nothing else does."""
    if len(dump.stack) != 1 or dump.ended or "<" not in record.text:
        return 0.0
    traps_on_ud2 = dump.origin.grammar in (Grammar.WARN, Grammar.BUG)
    return _agreement("<0f> 0b" in record.text, traps_on_ud2) / 2


def _fault_address(dump: Dump, record: Record) -> float:
    address, found = dump.origin.address, record.text.partition("CR2: ")[2].partition(" ")[0]
    return _agreement(found.lstrip("0") or "0", address) / 2 if address else 0.0


def _program_counter(dump: Dump, record: Record) -> float:
    expected = None if dump.stack else dump.origin.function
    found = expected and function_in(record)
    return _agreement(found, expected) if found else 0.0


def _task(dump: Dump, record: Record) -> float:
    pid = dump.pid and dump.origin.grammar not in _MANY_TASKS and pid_in(record.text)
    return 0.0 if not pid else -3.0 if pid == dump.pid else 6.5


def _agreement(found: object, expected: object) -> float:
    return -3.0 if found == expected else 4.0


_CHECKS: dict[Shape, Callable[[Dump, Record], float]] = {
    Shape.BYTES: _code_piece,
    Shape.CODE: _code,
    Shape.CR2: _fault_address,
    Shape.IP: _program_counter,
    Shape.TASK: _task,
    Shape.LOCKS_HELD: _task,
}
"""Whether what a line says agrees with what the dump has said."""
