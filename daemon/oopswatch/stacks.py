"""A crash's stacks in the order in which people are shown them: the faulting frame first.

The record's `frames` is the call trace as the kernel printed it. On x86 that lacks the function
that faulted, which is on the `RIP:` line, and a sanitizer's starts with the sanitizer itself.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from oopswatch.kernel import Crash, Frame, Trace, find_symbol, is_machinery, name_of

FAULT_LABEL = "crashed at"
"""The trace in which symbols give the faulting frame its file, line and inlined functions."""

COUNTER_LINE = re.compile(
    r"^ *(?:[RE]IP: |EIP is at |pc : |PC is at |epc +: |ERA: |NIP \[|Krnl PSW ?: |TPC: |IAOQ\[0).*",
    re.MULTILINE,
)
"""A line that names the program counter, on each architecture."""


class Stacks(NamedTuple):
    """The stacks of one crash."""

    frames: tuple[Frame, ...]
    """The faulting frame, after any functions that were inlined into it, and then its callers."""
    callees: tuple[Frame, ...]
    """What the kernel printed above the faulting frame: code that reported the crash, or waits."""
    others: tuple[Trace, ...]
    """The further traces, such as where the memory was freed."""


def stacks_of(crash: Crash) -> Stacks:
    """The stacks to show. The first starts where the CPU faulted, or at the blamed function."""
    frames = crash.frames
    others = tuple(trace for trace in crash.traces if trace.label != FAULT_LABEL)
    counter, start = _fault(crash)
    missing: tuple[Frame, ...] = ()
    if counter:
        located = (trace.frames for trace in crash.traces if trace.label == FAULT_LABEL)
        counters = program_counters(crash)
        inlined = takewhile(lambda each: each.inline, reversed(counters[: counters.index(counter)]))
        missing = next(located, (*reversed(list(inlined)), counter))
        if (printed := _index(frames[start:], counter)) is not None:
            start, missing = start + printed, ()
    while start and frames[start - 1].inline:
        start -= 1
    return Stacks(missing + frames[start:], frames[:start], others)


def faulting_counter(crash: Crash) -> Frame | None:
    """The program counter at the fault. None if code reported the crash by making a call."""
    return _fault(crash)[0]


def program_counters(crash: Crash) -> list[Frame]:
    """The places where a CPU was stopped. Every other frame is an address to return to."""
    return [frame for line in COUNTER_LINE.findall(crash.report) if (frame := find_symbol(line))]


def _fault(crash: Crash) -> tuple[Frame | None, int]:
    """The program counter at the fault, if any, and where in `frames` its stack starts."""
    names = [name_of(frame.function) if frame.reliable else None for frame in crash.frames]
    blamed_at = names.index(crash.function) if crash.function and crash.function in names else None
    for line in COUNTER_LINE.finditer(crash.report):
        if (counter := find_symbol(line[0])) and not counter.inline:
            start = _first_frame_in(crash.report[line.start() :], crash.frames)
            # A counter below the blamed function is only where an interrupt came in.
            if name_of(counter.function) == crash.function or (
                start is not None and (blamed_at is None or start <= blamed_at)
            ):
                return counter, start or 0
    if blamed_at is None:
        own = (at for at, name in enumerate(names) if name and not is_machinery(name))
        return None, next(own, 0)
    return None, blamed_at


def _first_frame_in(text: str, frames: Sequence[Frame]) -> int | None:
    """The index of the first of the frames that the text names."""
    symbols = filter(None, map(find_symbol, text.split("\n")))
    indexes = (_index(frames, symbol) for symbol in symbols)
    return next((index for index in indexes if index is not None), None if frames else 0)


def _index(frames: Sequence[Frame], wanted: Frame) -> int | None:
    place = (wanted.function, wanted.offset)
    found = (at for at, f in enumerate(frames) if f.reliable and (f.function, f.offset) == place)
    return next(found, None)
