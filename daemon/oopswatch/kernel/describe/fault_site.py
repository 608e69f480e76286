"""Where in a report's stacks the CPU faulted, or else the blamed function is."""

from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from oopswatch.kernel.events.call_stacks import FAULT_LABEL, is_same_address
from oopswatch.kernel.events.crash import Frame, Trace
from oopswatch.kernel.lex.frames import find_symbol
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import is_machinery, name_of

COUNTER_SHAPES = frozenset({shapes.IP, shapes.INLINE_IP, shapes.FAULT_DETAIL})
"""Before 4.10, x86 also named the program counter among a page fault's details."""

_Stack = Sequence[Frame]


class FaultSite(NamedTuple):
    """Where the stack that is shown first begins."""

    frame: Frame | None
    """The faulting frame, if the program counter or the header names it."""
    position: tuple[int, int]
    """Which stack, and how many of its frames come before, not counting inlined ones."""
    traces: tuple[Trace, ...]
    """The faulting frame below the functions inlined into it, where the log is decoded."""


class _Start(NamedTuple):
    stack: int
    at: int
    frame: Frame | None = None


def fault_site(blamed: str | None, tokens: Sequence[Token], stacks: Sequence[_Stack]) -> FaultSite:
    """`stacks` has the first call trace, then the further ones."""
    named = [
        (at, frame)
        for at, token in enumerate(tokens)
        if token.header or token.shape in COUNTER_SHAPES
        if (frame := token.details.symbol or find_symbol(token.text))
    ]
    number, at, frame = _start(blamed, tokens, named, stacks)
    traces: tuple[Trace, ...] = ()
    if frame and (printed := _index(stacks[number][at:], frame)) is not None:
        at += printed
    elif frame:
        frames = [each for _, each in named]
        above = takewhile(lambda each: each.inline, reversed(frames[: frames.index(frame)]))
        if inlined := list(above):
            traces = (Trace(FAULT_LABEL, (*reversed(inlined), frame)),)
    return FaultSite(frame, (number, sum(not each.inline for each in stacks[number][:at])), traces)


def _start(
    blamed: str | None,
    tokens: Sequence[Token],
    named: Sequence[tuple[int, Frame]],
    stacks: Sequence[_Stack],
) -> _Start:
    """Try each kind of evidence, the surest first."""
    first = stacks[0]
    in_first = _find(blamed, first)
    if blamed and in_first is None and _find(blamed, [frame for _, frame in named]) is None:
        blamed = _as_printed(blamed, [*(frame for _, frame in named), *chain(*stacks)])
        in_first = _find(blamed, first)
    # If the first trace has the blamed function, no later trace is of interest.
    stacks = stacks if in_first is None else stacks[:1]
    real = [(at, frame) for at, frame in named if not frame.inline]
    counters = [
        start
        for at, frame in real
        if not tokens[at].header
        for start in _callers(blamed, frame, tokens[at:], stacks)
    ]
    for each in counters:
        # A counter below the blamed function is only where an interrupt came in.
        if _find(blamed, (each.frame, *stacks[each.stack][each.at :])) is not None:
            return each
    if in_first is not None:
        return _Start(0, in_first)
    own = (each.reliable and not is_machinery(name_of(each.function)) for each in first)
    past_machinery = next((at for at, is_own in enumerate(own) if is_own), 0)
    headers = [frame for at, frame in real if tokens[at].header]
    if (found := _find(blamed, headers)) is not None:
        return _Start(0, past_machinery, headers[found])
    for number, stack in enumerate(stacks):
        if (found := _find(blamed, stack)) is not None:
            return _Start(number, found)
    # Nothing is blamed. A counter below code that is no machinery was only interrupted by it.
    early = (each for each in counters if not each.stack and each.at <= past_machinery)
    return next(early, _Start(0, past_machinery))


def _as_printed(blamed: str, frames: Sequence[Frame]) -> str:
    """The function that a title stands for: `synchronize_rcu` also names its `_expedited` form."""
    names = [name_of(each.function) for each in frames if each.reliable]
    if blamed in names:
        return blamed
    return next((name for name in names if name.startswith(f"{blamed}_")), blamed)


def _callers(
    blamed: str | None, counter: Frame, after: Sequence[Token], stacks: Sequence[_Stack]
) -> Iterator[_Start]:
    """Where the callers of a program counter begin."""
    frames = (each.frame for each in after if each.frame)
    if caller := next((each for each in frames if each.reliable and not each.inline), None):
        for number, stack in enumerate(stacks):
            if (at := _index(stack, caller)) is not None:
                yield _Start(number, at, counter)
    elif name_of(counter.function) == blamed or not any(each.reliable for each in stacks[0]):
        yield _Start(0, 0, counter)


def _find(function: str | None, frames: Sequence[Frame | None]) -> int | None:
    """The index of the first reliable frame in a function."""
    for at, frame in enumerate(frames):
        if frame and frame.reliable and name_of(frame.function) == function:
            return at
    return None


def _index(frames: _Stack, wanted: Frame) -> int | None:
    return next((at for at, each in enumerate(frames) if is_same_address(each, wanted)), None)
