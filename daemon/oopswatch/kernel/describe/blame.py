"""Choose the function that a crash is named after."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from oopswatch.kernel.crash import Frame
from oopswatch.kernel.describe.demangle import demangle
from oopswatch.kernel.describe.report import Report
from oopswatch.kernel.describe.stacks import Stack, first_call_trace
from oopswatch.kernel.lex.frames import find_symbol
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import (
    is_dispatcher,
    is_machinery,
    is_timer_interrupt,
    is_waiting,
    plain_name,
)
from oopswatch.kernel.linux.schema import Blame, Naming
from oopswatch.kernel.rules import Rules

_SHARED_WAITS = (
    (re.compile(r"rtnl_(?:net_)?lock"), "rtnl_lock"),
    (re.compile(r"synchronize_(?:s?rcu|sched|net)"), "synchronize_rcu"),
)
"""Every task hangs on these once one holder is stuck, so their waiters make one bug."""

_CROSS_CPU_CALL = re.compile(r"smp_call_function|^on_each_cpu|^csd_lock_wait")
_GRACE_PERIOD_THREAD = "rcu_gp_kthread"


def blame(naming: Naming, report: Report, stacks: Sequence[Stack], rules: Rules) -> str | None:
    """The innermost function that is not machinery, or what the kind of crash calls for."""
    if naming.blame is Blame.NOBODY:
        return None
    names = _names(_suspects(naming.blame, report, stacks))
    if naming.blame is Blame.INTERRUPTED:
        names = _interrupted(stacks)
    skip = re.compile(naming.skip or "$^")
    own = [
        name for name in names if not (is_machinery(name) or skip.search(name) or rules.skips(name))
    ]
    if naming.blame is Blame.WAITER:
        return _waiter(own)
    if naming.blame in (Blame.DISPATCHED, Blame.INTERRUPTED):
        return _dispatched(own)
    return own[0] if own else None


def last_resort(report: Report, stacks: Sequence[Stack], rules: Rules) -> str | None:
    """Where it crashed, though that is machinery."""
    counters = (stack.path[:1] for stack in stacks[:1] if stack.path[:1] != stack.frames[:1])
    names = _names([*_in_header(report), *(frame for path in counters for frame in path)])
    return next((name for name in names if not rules.skips(name)), None)


@lru_cache(maxsize=8192)
def name_of(function: str) -> str:
    """A function's name as people write it: demangled, and without a compiler's suffix."""
    return demangle(plain_name(function))


def _names(frames: Iterable[Frame]) -> list[str]:
    return [name_of(frame.function) for frame in frames]


def _in_header(report: Report) -> list[Frame]:
    symbol, text = report.header.details.symbol, report.header.text
    return [symbol] if symbol and ("+0x" in text or "(" in text) else []


def _suspects(how: Blame, report: Report, stacks: Sequence[Stack]) -> list[Frame]:
    main = first_call_trace(report, stacks)
    trace = main.path if main else []
    if how is Blame.EVERY_TRACE:
        return [frame for stack in stacks for frame in stack.path]
    if how is Blame.ALLOCATOR:
        return next((stack.path for stack in stacks if "allocated" in stack.label), trace)
    if how in (Blame.LOCK_TAKER, Blame.LOCK_CYCLE):
        locks = (find_symbol(token.text) for token in report.dumps[0] if token.shape is shapes.LOCK)
        takers = [symbol for symbol in locks if symbol]
        if how is Blame.LOCK_TAKER:
            return [*takers[:1], *trace]
        return [*takers[:2], *(stacks[0].path if stacks else ()), *trace]
    # Before 4.10 the program counter also had a line of its own, ahead of the oops.
    early = (find_symbol(each.text) for each in report.dumps[0][:6] if each.text.startswith("IP: "))
    counters = (stack.path for stack in stacks[:1] if not stack.frames)
    return [
        *_in_header(report),
        *filter(None, early),
        *(f for path in counters for f in path),
        *trace,
    ]


def _interrupted(stacks: Sequence[Stack]) -> list[str]:
    paths = [_names(stack.path) for stack in stacks]
    paths = [path for path in paths if _GRACE_PERIOD_THREAD not in path and len(path) > 1]
    for path in paths[:1]:
        timer = next((at for at, name in enumerate(path) if is_timer_interrupt(name)), -1)
        return path[timer + 1 :] or path
    return []


def _dispatched(names: list[str]) -> str | None:
    for at, name in enumerate(names):
        if _CROSS_CPU_CALL.search(name):
            return "smp_call_function"
        if is_dispatcher(name):
            return names[max(at - 1, 0)]
    return names[0] if names else None


def _waiter(names: list[str]) -> str | None:
    for name in names:
        for pattern, shared in _SHARED_WAITS:
            if pattern.search(name):
                return shared
    return next((name for name in names if not is_waiting(name)), None)
