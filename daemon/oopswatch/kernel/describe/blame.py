"""Choose the function that a crash is named after."""

import re
from collections.abc import Iterable, Sequence
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

from oopswatch.kernel.describe.explain import NULL_PAGE_END
from oopswatch.kernel.describe.fields import stated_cpu
from oopswatch.kernel.describe.report import Report
from oopswatch.kernel.describe.stacks import Stack, first_call_trace
from oopswatch.kernel.events.crash import Frame
from oopswatch.kernel.events.doubts import Doubt, Problem
from oopswatch.kernel.lex.frames import find_symbol
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import (
    is_bottom,
    is_die,
    is_dispatcher,
    is_driver_helper,
    is_exception_entry,
    is_machinery,
    is_scheduler,
    is_timer_interrupt,
    is_waiting,
    layer_of,
    name_of,
    prints_oops,
    prints_stack,
    starts_thread,
)
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.linux.schema import Blame, Naming
from oopswatch.kernel.setup.tables import KernelTables
from oopswatch.kernelmap import UBIQUITOUS, KernelMap

_SHARED_WAITS = (
    (lazy_regex(r"rtnl_(?:net_)?lock"), "rtnl_lock"),
    (lazy_regex(r"synchronize_(?:s?rcu|sched|net)"), "synchronize_rcu"),
)
"""Every task hangs on these once one holder is stuck, so their waiters make one bug."""

_CROSS_CPU_CALL = lazy_regex(r"smp_call_function|^on_each_cpu|^csd_lock_wait|^generic_exec_single")
_BARE_COUNTER = lazy_regex(
    r" *(?:(?:[RE]IP|NIP|pc|PC|epc)\b[^+]*?\b0x|pc: (?=\w+, ps))([0-9a-f]{8,16})\b"
)
_GRACE_PERIOD_THREAD = "rcu_gp_kthread"
_MAX_LEAF_BYTES = 0x20
_OF_CONTEXT = frozenset({"lockdep", "atomic-sleep"})
_SANITIZERS = frozenset({"kasan", "kfence", "kmsan"})
_MANY_CALLBACKS = 5
"""The bit length of the number of functions, so 16, from which a pointer is for anybody's."""
_IN_EVERY_MODULE = frozenset({"init_module", "cleanup_module"})


class Culprit(NamedTuple):
    """The function that a crash is named after."""

    function: str | None
    problem: Problem | None = None
    """Why it may be the wrong one, or why there is none."""


def blame(naming: Naming, report: Report, stacks: Sequence[Stack], tables: KernelTables) -> Culprit:
    """The innermost function that is not machinery, or what the kind of crash calls for."""
    how = naming.blame
    if how is Blame.NOBODY or (how is Blame.PRECEDING and not report.has_preceding_dump):
        return Culprit(None)
    candidates = _candidates(how, report, stacks)
    if function := _choose(naming, candidates, tables):
        if how is not Blame.INNERMOST:
            return Culprit(function)
        if caller := _module_behind(function, naming, candidates, tables):
            return Culprit(caller)
        if address := _counter_without_symbol(report, stacks):
            return Culprit(function, Problem(Doubt.NO_SYMBOL, (address, function)))
        return Culprit(function)
    if "{function}" not in naming.title or how is Blame.PRECEDING:
        return Culprit(None)
    return _last_resort(naming, report, stacks, tables)


def _last_resort(
    naming: Naming, report: Report, stacks: Sequence[Stack], tables: KernelTables
) -> Culprit:
    if (
        naming.blame is Blame.INTERRUPTED
        and stacks
        and all(_is_bystander(each, report) for each in stacks)
    ):
        return Culprit(None, Problem(Doubt.NO_FUNCTION))
    if function := _choose(naming, _guesses(report, stacks), tables):
        return Culprit(function, Problem(Doubt.GUESSED_FUNCTION, (function,)))
    counters = (stack.path[:1] for stack in stacks[:1] if stack.path[:1] != stack.frames[:1])
    for name in _names([*_in_header(report), *(frame for path in counters for frame in path)]):
        if not tables.rules.skips(name):
            return Culprit(name, Problem(Doubt.NO_CALLER, (name,)))
    return Culprit(None, Problem(Doubt.NO_FUNCTION))


def with_module(function: str, stacks: Sequence[Stack]) -> str:
    """The function as a title names it: with its module, if every module has one of that name."""
    frames = (frame for stack in stacks for frame in (*stack.path, *stack.frames))
    if function in _IN_EVERY_MODULE and (
        module := next((each.module for each in frames if each.function == function), None)
    ):
        return f"{function} [{module}]"
    return function


def _names(frames: Iterable[Frame]) -> list[str]:
    return [name_of(frame.function) for frame in frames]


def _choose(naming: Naming, candidates: Iterable[Frame], tables: KernelTables) -> str | None:
    kernel_map, skips = tables.kernel_map, tables.rules.skips
    own = (
        name
        for at, frame in enumerate(candidates)
        for name in [name_of(frame.function)]
        if not is_machinery(name) or (at == 0 and _is_modules_own(frame, naming, kernel_map))
        if not (skips(name) or (naming.skip and re.search(naming.skip, name)))
    )
    if naming.blame is Blame.WAITER:
        return _waiter(list(own))
    if naming.blame in (Blame.DISPATCHED, Blame.INTERRUPTED):
        return _dispatched(own, kernel_map)
    first = next(own, None)
    # A checker objects to the context of a call, which is never the fault of what all code calls.
    if first and naming.kind in _OF_CONTEXT and _is_helper(first, kernel_map):
        return next((name for name in own if not _is_helper(name, kernel_map)), first)
    return first


def _is_helper(name: str, kernel_map: KernelMap) -> bool:
    return is_driver_helper(name) or kernel_map.users(name).function >= UBIQUITOUS


def _is_modules_own(frame: Frame, naming: Naming, kernel_map: KernelMap) -> bool:
    """Whether a sanitizer names a module's function that only starts as the allocator's do."""
    if not (frame.module and naming.kind in _SANITIZERS):
        return False
    known = kernel_map.function(frame.function)
    return not (known and known.popularity)


def _module_behind(
    function: str, naming: Naming, candidates: list[Frame], tables: KernelTables
) -> str | None:
    """The module's function that called a helper. In built-in code, syzbot's title stands."""
    if not is_driver_helper(function):
        return None
    callers = [frame for frame in candidates if not is_driver_helper(name_of(frame.function))]
    caller = _choose(naming, callers, tables)
    is_module = any(frame.module and name_of(frame.function) == caller for frame in callers)
    return caller if is_module else None


def _counter_without_symbol(report: Report, stacks: Sequence[Stack]) -> str | None:
    """The address of the crash, if no line names it. A call to NULL is its caller's fault."""
    if _in_header(report) or any(stack.counter for stack in stacks[:1]):
        return None
    own = report.dumps[0]
    for token in takewhile(lambda each: not each.frame, own):
        is_state = token.shape is shapes.IP or isinstance(token.shape, shapes.Registers)
        if is_state and (found := _BARE_COUNTER.match(token.text)):
            address = found[1]
            is_named = any(each.frame and address in each.text for each in own)
            return None if is_named or int(address, 16) < NULL_PAGE_END else address
    return None


def _guesses(report: Report, stacks: Sequence[Stack]) -> list[Frame]:
    """The `?` frames that can be return addresses. One at offset 0 is a pointer to a function."""
    main = first_call_trace(report, stacks)
    guesses = [each for each in main.frames if each.offset and not each.reliable] if main else []
    # Every stack holds stale addresses in the code that all system calls pass through.
    return sorted(_below_oops(guesses) or guesses, key=lambda each: layer_of(each.function) > 0)


def _below_oops(frames: list[Frame]) -> list[Frame]:
    """The frames of the code that faulted, if the stack shows its oops being printed."""
    inside = dropwhile(lambda each: not prints_oops(name_of(each.function)), frames)
    return list(dropwhile(lambda each: not is_exception_entry(each.function), inside))[1:]


def _in_header(report: Report) -> list[Frame]:
    symbol, text = report.header.details.symbol, report.header.text
    return [symbol] if symbol and ("+0x" in text or "(" in text) else []


def _candidates(how: Blame, report: Report, stacks: Sequence[Stack]) -> list[Frame]:
    if how is Blame.INTERRUPTED:
        return _interrupted([each for each in stacks if not _is_bystander(each, report)])
    main = first_call_trace(report, stacks)
    trace = _outside_die(main.path) if main else []
    if how is Blame.EXCEPTION:
        return main.path[main.interrupted or 0 :] if main else []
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
    registers = [frame for stack in stacks[:1] for frame in _in_registers(stack) if frame]
    counters = [frame for stack in stacks[:1] if not stack.frames for frame in stack.path]
    return [*_in_header(report), *filter(None, early), *registers, *counters, *trace]


def _in_registers(stack: Stack) -> tuple[Frame | None, ...]:
    """The program counter, and the link register where it can be trusted.

    The caller of a leaf function, or of a bad pointer, is in that register and in no frame.
    """
    counter = stack.counter
    is_leaf = counter and (counter.offset == 0 or 0 < (counter.size or 0) <= _MAX_LEAF_BYTES)
    return (counter, stack.link) if is_leaf or not counter else (counter,)


def _outside_die(path: list[Frame]) -> list[Frame]:
    """The path without its innermost frames, if a handler that die() called printed it."""
    if not (path and prints_stack(name_of(path[0].function))):
        return path
    names = _names(path)
    die = next((at for at, name in enumerate(names) if is_die(name)), None)
    if die is None:
        return path
    entry = next((at for at in range(die, len(names)) if is_exception_entry(names[at])), die)
    return path[entry + 1 :]


def _is_bystander(stack: Stack, report: Report) -> bool:
    """Whether it is the stack of another CPU than the one that stalled."""
    return stack.cpu is not None and stated_cpu(report) not in (None, stack.cpu)


def _interrupted(stacks: Sequence[Stack]) -> list[Frame]:
    for stack in stacks:
        names = _names(stack.path)
        if _GRACE_PERIOD_THREAD not in names and len(names) > 1:
            # A CPU that is stuck in an oops is there for the function that faulted.
            if own := [each for each in _below_oops(stack.path) if not is_machinery(each.function)]:
                return own[:1]
            timer = next((at for at, name in enumerate(names) if is_timer_interrupt(name)), -1)
            return stack.path[timer + 1 :] or stack.path
    return []


def _dispatched(stack: Iterable[str], kernel_map: KernelMap) -> str | None:
    names = [name for name in stack if not is_scheduler(name)]
    for at, name in enumerate(names):
        if _CROSS_CPU_CALL.search(name):
            return "smp_call_function"
        if starts_thread(name) and (callback := _outermost_callback(names[:at], kernel_map)):
            return callback
        if is_dispatcher(name):
            return names[max(at - 1, 0)]
    return names[0] if names else None


def _outermost_callback(names: list[str], kernel_map: KernelMap) -> str | None:
    """What a thread that runs others' work called by pointer. Any other thread is its own."""
    for callee, caller in reversed(list(pairwise(names))):
        call = kernel_map.call(caller, callee)
        if (call.rivals or 0) >= _MANY_CALLBACKS if call else kernel_map.calls_by_pointer(caller):
            return callee
    return None


def _waiter(names: list[str]) -> str | None:
    for name in names:
        for pattern, shared in _SHARED_WAITS:
            if pattern.search(name):
                return shared
    above_bottom = list(takewhile(lambda name: not is_bottom(name), names))
    if busy := next((name for name in above_bottom if not is_waiting(name)), None):
        return busy
    return above_bottom[-1] if above_bottom and above_bottom != names else None
