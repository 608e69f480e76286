"""Which function plausibly calls which: the evidence that shares out frames."""

import re
from collections.abc import Container, Iterable
from functools import lru_cache
from itertools import pairwise
from zlib import crc32

from oopswatch.kernel.crash import Frame
from oopswatch.kernel.dump import Dump
from oopswatch.kernel.frames import is_bottom, plain_name
from oopswatch.kernel.grammars import Grammar
from oopswatch.kernel.machinery import is_machinery

_OPENS_DUMP_STACK = re.compile(
    r"_*dump_stack|show_stack|dump_backtrace|walk_stackframe|unwind_backtrace"
)
_OPENS_STORED_TRACE = re.compile(r"kasan_(?:save|set)_|save_stack|set_track|stack_trace_save")

_REPORTERS: tuple[tuple[re.Pattern[str], frozenset[Grammar]], ...] = tuple(
    (re.compile(pattern), frozenset(grammars))
    for pattern, *grammars in (
        (
            r"print_report|print_address_desc|_*kasan_(?:report|check)|__asan_|check_memory_r",
            Grammar.KASAN,
        ),
        (r"_*ubsan_", Grammar.UBSAN),
        (
            r"_*might_(?:resched|sleep)|__schedule_bug|check_preemption",
            Grammar.ATOMIC,
            Grammar.LOCKDEP,
        ),
        (r"lockdep_rcu_susp|print_\w+_bug|check_noncircular|register_lock_class", Grammar.LOCKDEP),
        (r"warn_alloc|dump_header|oom_kill_process|out_of_memory", Grammar.OUT_OF_MEMORY),
        (r"_*should_fail", Grammar.STACK, Grammar.HEADLESS),
        (
            r"nmi_cpu_backtrace|nmi_trigger_cpumask|rcu_dump_cpu",
            Grammar.OTHER_CPU,
            Grammar.RCU_STALL,
        ),
        (r"v?panic$", Grammar.PANIC),
    )
)
"""Functions that print one family of dump, and so are on the stack of no other."""

_PRINTED_BY_DUMP_STACK = frozenset(
    {Grammar.KASAN, Grammar.UBSAN, Grammar.ATOMIC, Grammar.LOCKDEP, Grammar.OUT_OF_MEMORY}
    | {Grammar.PANIC, Grammar.SLAB}
)

_LAYERS = tuple(
    re.compile(pattern)
    for pattern in (
        r"_*(?:vfs|sock)_(?:read|write|ioctl|sendmsg|recvmsg)|process_one_work|process_scheduled",
        r"ksys_|_+(?:do_|se_|x64_|ia32_|arm64_)?sys_|S[yY]SC?_|worker_thread$|smpboot_thread_fn",
        r"_*do_(?:fast_|int80_)?syscall|x64_sys_call|invoke_syscall|(?:do_)?el0|kthread$"
        r"|do_trap_ecall_u|system_call_exception",
    )
)
"""What every system call and work item passes through, from the inside out."""

_COST_PER_LEVEL = 0.06
"""With nothing else to go on, the deeper of two stacks is the less likely to go on."""


def pair_key(callee: str, caller: str) -> int:
    """A call, in a form small enough to keep with a cursor."""
    return crc32(f"{callee} {caller}".encode())


def call_cost(dump: Dump, frame: Frame) -> float:
    """The cost of the frame being the dump's next, going by the names alone."""
    name = plain_name(frame.function)
    if not frame.reliable:
        # Stale return addresses on a stack are mostly from its own functions. An address at a
        # function's very start or end is a mere pointer.
        returns = frame.offset not in (0, frame.size)
        return -0.5 if returns and (name in dump.stack or name == dump.origin.function) else 0.0
    cost = _family_cost(dump, name) + _order_cost(dump.previous, name)
    if not dump.in_later_trace:
        # A symbolised trace names a function once for each level of inlining.
        is_repeat = name != dump.previous and name in dump.stack[1:]
        cost += 3.0 if is_repeat else _COST_PER_LEVEL * min(len(dump.stack), 10)
    return cost - 0.5 if dump.module and dump.module == frame.module else cost


def repeated_call_cost(
    dump: Dump, frame: Frame, dumps: Iterable[Dump], known: Container[int]
) -> float:
    """A bonus if that call is in an open dump's stack, or among those `known` from before."""
    if not (frame.reliable and dump.previous):
        return 0.0
    call = dump.previous, plain_name(frame.function)
    for other in dumps:
        if call[1] in other.stack and call in pairwise(other.stack):
            return -3.0
    return -3.0 if known and pair_key(*call) in known else 0.0


def _family_cost(dump: Dump, name: str) -> float:
    grammar, at_top = dump.origin.grammar, not dump.previous
    if _OPENS_STORED_TRACE.match(name):
        return -2.0 if dump.in_later_trace else 3.0
    if _OPENS_DUMP_STACK.match(name):
        opening = at_top or (name != dump.previous and _OPENS_DUMP_STACK.match(dump.previous))
        return -2.0 if opening and not dump.in_later_trace else 4.0
    if families := _families(name):
        return -2.0 if grammar in families else 0.0 if grammar is Grammar.PANIC else 4.0
    if dump.in_later_trace:
        return 2.0 if at_top else 0.0
    if grammar not in _PRINTED_BY_DUMP_STACK:
        return 0.0
    culprit = dump.origin.function
    if culprit and culprit not in dump.stack:
        passes_it_by = not is_machinery(name) and (at_top or is_machinery(dump.previous))
        return -4.0 if name == culprit else 4.0 * passes_it_by
    return 4.0 if at_top or _OPENS_DUMP_STACK.match(dump.previous) else 0.0


@lru_cache(maxsize=4096)
def _families(name: str) -> frozenset[Grammar]:
    return next((grammars for pattern, grammars in _REPORTERS if pattern.match(name)), frozenset())


@lru_cache(maxsize=4096)
def _order_cost(callee: str, caller: str) -> float:
    if not callee:
        return 0.0
    if callee == caller:
        return 6.0 if is_bottom(callee) else 0.0
    inner, outer = _layer(callee), _layer(caller)
    if outer < inner:
        # The kernel itself also reads files and sends on sockets.
        return 1.0 if inner == 1 else 4.0
    if outer > inner:
        return 1.5 * min(outer - inner - 1, 2)
    if _families(caller) and not (_families(callee) or _OPENS_DUMP_STACK.match(callee)):
        return 2.0
    inner_words, outer_words = _words(callee), _words(caller)
    if inner_words[:1] == outer_words[:1]:
        return -1.5
    return -0.7 if any(len(word) > 3 and word in outer_words for word in inner_words) else 0.0


def _layer(name: str) -> int:
    if is_bottom(name):
        return len(_LAYERS) + 1
    return next((depth for depth, layer in enumerate(_LAYERS, 1) if layer.match(name)), 0)


def _words(name: str) -> list[str]:
    """The first names the subsystem."""
    return name.lstrip("_").removeprefix("do_").split("_")
