"""How the input is cut, timed, skipped or resumed changes no result."""

import random
from dataclasses import replace

import pytest

from oopswatch import Parser, parse
from oopswatch.kernel import LiveParser
from oopswatch.kernel.scan.triggers import Triggers
from oopswatch.kernel.stream.reader import StreamReader
from tests.kernel.samples import OOPS, SAMPLES, WARNING, chatter, log_of, sample, stamped
from tests.kernel.wrappers import WRAPPERS
from tests.support.logs import lab_logs


def busy_console():
    """Every fixture, with anything from no chatter to more than the look-back between them."""
    chance = random.Random(0)
    gaps = (0, 3, 30, 45, 150)
    return [line for each in SAMPLES for line in (*chatter(chance.choice(gaps)), *each.lines)]


LOGS = {
    "every fixture": log_of(stamped(busy_console())),
    **{name: WRAPPERS[name](OOPS.lines) for name in ("CRLF", "CR", "pstore parts")},
    **{path.name: path.read_bytes() for path in lab_logs()[::24]},
}
every_log = pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)


def final(crashes):
    """The last revision of each. Line numbers count from where the parser started."""
    return {each.offset: replace(each, revision=0, lines=()) for each in crashes}


def pieces(log, sizes):
    chance, start = random.Random(len(log)), 0
    while start < len(log):
        size = chance.choice(sizes)
        yield log[start : start + size]
        start += size


@every_log
@pytest.mark.parametrize("sizes", [(1, 2, 50), (700, 1200)])
def test_chunks(log, sizes):
    assert list(parse(pieces(log, sizes))) == list(parse(log))


@every_log
def test_the_scan(log, monkeypatch):
    skipping = list(parse(log))
    monkeypatch.setattr(StreamReader, "_wakes", lambda self, token, lexer: True)
    monkeypatch.setattr(Triggers, "find", lambda self, data: list(range(0, len(data), 4)))
    assert skipping
    assert list(parse(log)) == skipping


@pytest.mark.parametrize("name", [name for name in LOGS if name != "pstore parts"])
def test_pauses(name):
    parser, crashes = Parser(), []
    for number, piece in enumerate(pieces(LOGS[name], (80, 900))):
        crashes += parser.feed(piece, now=number * 10)
        crashes += parser.tick(now=number * 10 + 5)
    assert final(crashes + parser.close()) == final(parse(LOGS[name]))


@every_log
def test_restarts(log):
    parser, crashes, fed = LiveParser(), [], 0
    for piece in pieces(log, (500, 9000)):
        crashes += parser.feed(piece)
        fed += len(piece)
        start = parser.checkpoint()
        parser = LiveParser(start=start)
        crashes += parser.feed(log[start.offset : fed])
    assert final(crashes + parser.close()) == final(parse(log))


def test_a_crash_is_told_a_quarter_of_a_second_after_its_end_marker():
    parser = LiveParser()
    assert parser.feed(log_of(stamped(WARNING.lines)), now=10.0) == []
    assert parser.tick(10.24) == []
    assert parser.deadline == 10.25
    assert [(each.title, each.complete) for each in parser.tick(10.25)] == [(WARNING.title, True)]
    assert (parser.deadline, parser.close()) == (None, [])


def test_without_the_marker_it_is_told_after_two_seconds():
    parser = Parser()
    parser.feed(log_of(stamped(WARNING.lines[:-1])), now=10.0)
    assert parser.tick(11.9) == []
    assert [each.complete for each in parser.tick(12.0)] == [False]


def test_a_late_panic_is_a_revision():
    lines, parser = stamped(OOPS.lines), Parser()
    parser.feed(log_of(lines[:-3]), now=0)
    [first] = parser.tick(1)
    parser.feed(log_of(lines[-3:]), now=5)
    [second] = parser.tick(6)
    assert (first.revision, first.panicked, second.revision, second.panicked) == (0, False, 1, True)
    assert second.offset == first.offset


def test_chatter_does_not_hold_a_crash_back():
    parser = Parser()
    parser.feed(log_of(stamped(sample("kinds/bug").lines)), now=0)
    parser.feed(log_of(stamped(chatter(3), 41)), now=0.24)
    assert len(parser.tick(0.25)) == 1


def test_offset_and_lines_point_into_the_input():
    log = log_of(stamped([*chatter(500), *OOPS.lines]))
    [crash] = parse(log)
    assert log[crash.offset :].startswith(b"[   40.500000] BUG: kernel NULL pointer")
    assert crash.lines == tuple(range(501, 501 + len(OOPS.lines)))
