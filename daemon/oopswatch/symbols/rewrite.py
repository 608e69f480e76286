"""Which frames of a crash to look up, and what the crash becomes once they are known."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from msgspec import structs

from oopswatch.kernel import (
    FAULT_LABEL,
    Crash,
    Doubt,
    Frame,
    Problem,
    Trace,
    name_of,
    with_problems,
)
from oopswatch.symbols.tools import Chain


def all_frames(crash: Crash) -> list[Frame]:
    """Each frame of each trace, once."""
    traced = (frame for trace in crash.traces for frame in trace.frames)
    return list(dict.fromkeys(filter(None, (crash.faulting_frame, *crash.frames, *traced))))


def unlocated_frames(crash: Crash) -> list[Frame]:
    """Each frame that has an address and no file yet, once."""
    frames = all_frames(crash)
    located = {(each.function, each.offset, each.module) for each in frames if each.file}
    return [
        each
        for each in frames
        if each.offset is not None
        and each.size
        and (each.function, each.offset, each.module) not in located
    ]


def with_locations(crash: Crash, chains: Mapping[Frame, Chain]) -> Crash:
    """The crash with its traces located. Its title, keys and report stay the kernel's own."""
    traces = [replace(trace, frames=_located(trace.frames, chains)) for trace in crash.traces]
    explanation = crash.explanation
    # The faulting function is in no x86 call trace, yet its line is the one that people want.
    faulting = crash.faulting_frame
    is_located = any(trace.label == FAULT_LABEL for trace in traces)
    if faulting and chains.get(faulting) and not is_located:
        traces.insert(0, Trace(FAULT_LABEL, _located([faulting], chains)))
        if name_of(faulting.function) == crash.function:
            _, file, line = chains[faulting][-1]
            name = file.rpartition("/")[2] if file.startswith("/") else file
            explanation = f"{explanation or ''} It happened at {name}:{line}.".lstrip()
    frames = _located(crash.frames, chains)
    return replace(crash, frames=frames, traces=tuple(traces), explanation=explanation)


def with_failures(crash: Crash, reasons: Iterable[str]) -> Crash:
    """The crash, saying why symbols are missing from it in place of any earlier reason."""
    problems = (Problem(Doubt.NO_DEBUG_INFO, (each,)) for each in reasons)
    return with_problems(crash, problems, instead_of=Doubt.NO_DEBUG_INFO)


def _located(frames: Iterable[Frame], chains: Mapping[Frame, Chain]) -> tuple[Frame, ...]:
    return tuple(each for frame in frames for each in _expanded(frame, chains.get(frame, ())))


def _expanded(frame: Frame, chain: Chain) -> Iterator[Frame]:
    if not chain:
        yield frame
        return
    *inlined, outermost = chain
    for function, file, line in inlined if frame.reliable else ():  # A `?` frame stays one line.
        yield structs.replace(
            frame, function=function, offset=None, size=None, file=file, line=line, inline=True
        )
    yield structs.replace(frame, file=outermost.file, line=outermost.line)
