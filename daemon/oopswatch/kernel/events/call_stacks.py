"""A crash's stacks in the order in which people are shown them: the faulting frame first.

The record's `frames` is the first call trace as the kernel printed it. On x86 that lacks the
function that faulted, which is on the `RIP:` line. A sanitizer's starts with the sanitizer itself,
and a stall's may be that of a bystander.
"""

from typing import NamedTuple

from oopswatch.kernel.events.crash import Crash, Frame, Trace

FAULT_LABEL = "crashed at"
"""The trace that gives the faulting frame its file, line and inlined functions."""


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


def stacks_of(crash: Crash) -> Stacks:
    """The stacks to show. The first starts where the CPU faulted, or at the blamed function."""
    located = [each.frames for each in crash.traces if each.label == FAULT_LABEL]
    traces = [Trace(crash.frames_label, crash.frames)]
    traces += [each for each in crash.traces if each.label != FAULT_LABEL]
    number, depth = crash.fault_position
    trace = traces[number] if 0 <= number < len(traces) else traces[0]
    ends = [at + 1 for at, frame in enumerate(trace.frames) if not frame.inline]
    start = [0, *ends][min(max(depth, 0), len(ends))]
    frames, faulting = trace.frames[start:], crash.faulting_frame
    if faulting and not any(is_same_address(each, faulting) for each in frames):
        frames = (*(located[0] if located else [faulting]), *frames)
    others = tuple(each for each in traces if each is not trace and each.frames)
    return Stacks(frames, trace.frames[:start], others, trace.label)


def is_same_address(frame: Frame, other: Frame) -> bool:
    """Whether a reliable frame is at the other's function and offset."""
    return frame.reliable and (frame.function, frame.offset) == (other.function, other.offset)
