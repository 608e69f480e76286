"""Which frames of a crash to look up, and what the crash becomes once they are known."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from oopswatch.kernel import Crash, Frame, Trace
from oopswatch.kernel.frames import find_symbol, plain_name
from oopswatch.symbols.tools import Chain

COUNTER_LABEL = "crashed at"

_COUNTER_LINE = re.compile(
    r"^ *(?:[RE]IP: |EIP is at |pc : |PC is at |epc +: |ERA: |NIP \[|Krnl PSW ?: ).*", re.MULTILINE
)


def program_counters(crash: Crash) -> list[Frame]:
    """The places where a CPU was stopped. Every other frame is an address to return to."""
    return [frame for line in _COUNTER_LINE.findall(crash.report) if (frame := find_symbol(line))]


def unlocated_frames(crash: Crash) -> list[Frame]:
    """Each frame that has an address and no file yet, once."""
    traced = (frame for trace in crash.traces for frame in trace.frames)
    frames = dict.fromkeys((*program_counters(crash), *crash.frames, *traced))
    return [each for each in frames if each.offset is not None and each.size and not each.file]


def with_locations(crash: Crash, chains: Mapping[Frame, Chain]) -> Crash:
    """The crash with its traces located. Its title, keys and report stay the kernel's own."""
    traces = [replace(trace, frames=_located(trace.frames, chains)) for trace in crash.traces]
    explanation = crash.explanation
    # The blamed function is in no x86 call trace, yet its line is the one that people want.
    counter = next(iter(program_counters(crash)), None)
    if counter and plain_name(counter.function) == crash.function and chains.get(counter):
        traces.insert(0, Trace(COUNTER_LABEL, _located([counter], chains)))
        _, file, line = chains[counter][-1]
        name = file.rpartition("/")[2] if file.startswith("/") else file
        explanation = f"{explanation or ''} It happened at {name}:{line}.".lstrip()
    frames = _located(crash.frames, chains)
    return replace(crash, frames=frames, traces=tuple(traces), explanation=explanation)


def with_problems(crash: Crash, problems: Iterable[str]) -> Crash:
    """The crash, saying why symbols are missing from it."""
    sentences = (f"Symbols were not used: {problem}." for problem in dict.fromkeys(problems))
    return replace(crash, problems=(*crash.problems, *sentences))


def _located(frames: Iterable[Frame], chains: Mapping[Frame, Chain]) -> tuple[Frame, ...]:
    return tuple(each for frame in frames for each in _expanded(frame, chains.get(frame, ())))


def _expanded(frame: Frame, chain: Chain) -> Iterator[Frame]:
    if not chain:
        yield frame
        return
    *inlined, outermost = chain
    for function, file, line in inlined if frame.reliable else ():  # A guess earns no more lines.
        yield replace(
            frame, function=function, offset=None, size=None, file=file, line=line, inline=True
        )
    yield replace(frame, file=outermost.file, line=outermost.line)
