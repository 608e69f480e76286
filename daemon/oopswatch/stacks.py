"""A crash's stacks in the order in which people are shown them: the faulting frame first.

The record's `frames` is the first call trace as the kernel printed it. On x86 that lacks the
function that faulted, which is on the `RIP:` line. A sanitizer's starts with the sanitizer itself,
and a stall's may be that of a bystander.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from oopswatch.kernel import Crash, Frame, Location, Trace, is_machinery, location_in, name_of

FAULT_LABEL = "crashed at"
"""The trace in which symbols give the faulting frame its file, line and inlined functions."""


class Stacks(NamedTuple):
    """The stacks of one crash."""

    frames: tuple[Frame, ...]
    """The faulting frame, after any functions that were inlined into it, and then its callers."""
    callees: tuple[Frame, ...]
    """What the kernel printed above the faulting frame: code that reported the crash, or waits."""
    others: tuple[Trace, ...]
    """The further traces, such as where the memory was freed."""
    label: str
    """The heading of `frames`: `call trace`, unless the blamed function is only in a later one."""


class _Fault(NamedTuple):
    """Where the stack that is shown first begins."""

    trace: Trace
    start: int
    """An index in the trace's frames."""
    frame: Frame | None = None
    """The faulting frame, if a line outside the trace names it."""


def stacks_of(crash: Crash) -> Stacks:
    """The stacks to show. The first starts where the CPU faulted, or at the blamed function."""
    locations, traces = _locations(crash), _traces(crash)
    trace, start, faulting = _find_fault(crash.function, traces, locations)
    frames = trace.frames
    missing: tuple[Frame, ...] = ()
    if faulting and (printed := _index(frames[start:], faulting)) is not None:
        start += printed
    elif faulting:
        located = (each.frames for each in crash.traces if each.label == FAULT_LABEL)
        missing = next(located, ()) or _with_inlined(faulting, locations)
    while start and frames[start - 1].inline:
        start -= 1
    others = tuple(each for each in traces if each is not trace and each.frames)
    return Stacks(missing + frames[start:], frames[:start], others, trace.label)


def faulting_frame(crash: Crash) -> Frame | None:
    """The place of the fault, as the program counter or the header gives it.

    None if only a call trace has it, as when code reported the crash by making a call.
    """
    return _find_fault(crash.function, _traces(crash), _locations(crash)).frame


def program_counters(crash: Crash) -> list[Frame]:
    """The places where a CPU was stopped. Every other frame is an address to return to."""
    return [frame for frame, role in _locations(crash) if role == "counter"]


def _locations(crash: Crash) -> list[Location]:
    found = map(location_in, crash.report.split("\n"))
    return [each for each in found if each and each.frame.reliable]


def _traces(crash: Crash) -> list[Trace]:
    """All traces that the kernel printed, with the record's `frames` first."""
    later = (trace for trace in crash.traces if trace.label != FAULT_LABEL)
    return [Trace("call trace", crash.frames), *later]


def _find_fault(
    blamed: str | None, traces: Sequence[Trace], locations: Sequence[Location]
) -> _Fault:
    """Try each kind of evidence, the surest first."""
    first = traces[0]
    blamed = blamed and _as_printed(blamed, locations)
    # If the first trace has the blamed function, no later trace is of interest.
    traces = [first] if _find(blamed, first.frames) is not None else traces
    counters = list(_counters(blamed, traces, locations))
    for fault in counters:
        # A counter below the blamed function is only where an interrupt came in.
        if _find(blamed, (fault.frame, *fault.trace.frames[fault.start :])) is not None:
            return fault
    if (start := _find(blamed, first.frames)) is not None:
        return _Fault(first, start)
    own = (f.reliable and not is_machinery(name_of(f.function)) for f in first.frames)
    past_machinery = next((at for at, is_own in enumerate(own) if is_own), 0)
    headers = [frame for frame, role in locations if role == "header" and not frame.inline]
    if (at := _find(blamed, headers)) is not None:
        return _Fault(first, past_machinery, headers[at])
    for trace in traces[1:]:
        if (start := _find(blamed, trace.frames)) is not None:
            return _Fault(trace, start)
    # Nothing is blamed. A counter below code that is no machinery was only interrupted by it.
    early = (each for each in counters if each.trace is first and each.start <= past_machinery)
    return next(early, _Fault(first, past_machinery))


def _as_printed(blamed: str, locations: Sequence[Location]) -> str:
    """The function that a title stands for: `synchronize_rcu` also names its `_expedited` form."""
    names = [name_of(each.frame.function) for each in locations]
    if blamed in names:
        return blamed
    return next((name for name in names if name.startswith(f"{blamed}_")), blamed)


def _counters(
    blamed: str | None, traces: Sequence[Trace], locations: Sequence[Location]
) -> Iterator[_Fault]:
    """Each program counter in these traces, with the place where its callers begin."""
    real = [each for each in locations if not each.frame.inline]
    for at, (counter, role) in enumerate(real):
        if role != "counter":
            continue
        caller = next((each.frame for each in real[at:] if each.role == "frame"), None)
        if caller is None:
            is_alone = not any(frame.reliable for frame in traces[0].frames)
            if is_alone or name_of(counter.function) == blamed:
                yield _Fault(traces[0], 0, counter)
            continue
        for trace in traces:
            if (start := _index(trace.frames, caller)) is not None:
                yield _Fault(trace, start, counter)


def _with_inlined(faulting: Frame, locations: Sequence[Location]) -> tuple[Frame, ...]:
    """The frame, after the inlined functions that a decoded log prints above it."""
    frames = [each.frame for each in locations if each.role != "frame"]
    above = reversed(frames[: frames.index(faulting)])
    return (*reversed(list(takewhile(lambda frame: frame.inline, above))), faulting)


def _find(function: str | None, frames: Sequence[Frame | None]) -> int | None:
    """The index of the first reliable frame in a function."""
    found = (f and f.reliable and name_of(f.function) == function for f in frames)
    return next((at for at, is_found in enumerate(found) if is_found), None)


def _index(frames: Sequence[Frame], wanted: Frame) -> int | None:
    """The index of the first reliable frame at the same address."""
    place = (wanted.function, wanted.offset)
    found = (at for at, f in enumerate(frames) if f.reliable and (f.function, f.offset) == place)
    return next(found, None)
