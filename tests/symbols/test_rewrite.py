from dataclasses import replace

from msgspec import structs

from oopswatch import parse
from oopswatch.grouping import Signature
from oopswatch.kernel import Frame, Trace, excerpt_of
from oopswatch.symbols.rewrite import unlocated_frames, with_locations
from oopswatch.symbols.tools import SourceLine
from tests.support.logs import GPF_LOG
from tests.support.stores import crash

CHAIN = (SourceLine("inner", "a.h", 1), SourceLine("outer", "b.c", 2))


def test_only_frames_traces_and_explanation_change():
    [parsed] = parse(GPF_LOG.read_bytes())
    located = with_locations(parsed, dict.fromkeys(unlocated_frames(parsed), CHAIN))
    assert (
        replace(located, frames=parsed.frames, traces=(), explanation=parsed.explanation) == parsed
    )
    assert excerpt_of(located) == excerpt_of(parsed)
    assert located.explanation == f"{parsed.explanation} It happened at b.c:2."
    [place] = located.traces
    assert [frame.function for frame in place.frames] == ["inner", parsed.function]


def test_inlined_functions_come_before_their_caller_in_every_trace():
    sure, guess = Frame("f.cold", 4, 16, "m", doubtful=True), Frame("g", 4, 16, reliable=False)
    parsed = crash(frames=(guess,), traces=(Trace("freed by", (sure,)),))
    located = with_locations(parsed, {sure: CHAIN, guess: CHAIN})
    assert located.frames == (structs.replace(guess, file="b.c", line=2),)
    assert located.traces[0].frames == (
        Frame("inner", module="m", file="a.h", line=1, inline=True, doubtful=True),
        structs.replace(sure, file="b.c", line=2),
    )


def test_a_log_that_was_decoded_already_needs_nothing():
    frames = (Frame("inner", file="a.h", line=1, inline=True), Frame("f", 4, 16, file="b.c"))
    assert unlocated_frames(crash(frames=frames)) == []


def test_a_crash_that_was_stored_with_symbols_gains_nothing_twice():
    [parsed] = parse(GPF_LOG.read_bytes())
    once = with_locations(parsed, dict.fromkeys(unlocated_frames(parsed), CHAIN))
    assert with_locations(once, dict.fromkeys(unlocated_frames(once), CHAIN)) == once


def test_source_lines_leave_a_crash_the_same_to_grouping():
    [crash] = parse(GPF_LOG.read_bytes())
    located = with_locations(crash, dict.fromkeys(unlocated_frames(crash), CHAIN))
    assert len(located.frames) > len(crash.frames)
    assert Signature.of(located) == Signature.of(crash)
