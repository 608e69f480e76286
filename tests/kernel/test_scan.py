"""The scan alone: triggers, lines and their offsets, the look-back, and users' literals."""

from collections import Counter

import pytest

from oopswatch.kernel.limits import LOOK_BACK_LINES, MAX_LINE_BYTES
from oopswatch.kernel.scan.scanner import Scanner
from oopswatch.kernel.scan.triggers import Triggers
from oopswatch.kernel.scan.user_regex import UserRegex

TRIGGERS = Triggers(["BUG:", "INFO: task"])


def lines_of(data, size):
    scanner, lines = Scanner(TRIGGERS, Counter()), []
    for start in range(0, len(data), size):
        scanner.load(data[start : start + size])
        while not scanner.at_end:
            lines += scanner.next_lines()
        scanner.trim()
    return lines


@pytest.mark.parametrize("size", [1, 3, 100])
def test_lines_end_at_lf_cr_or_crlf(size):
    assert lines_of(b"one\n\ntwo\r\nthree\rf\xffur\n", size) == [
        ("one", 1, 0, 4),
        ("", 2, 4, 5),
        ("two", 3, 5, 9),
        ("three", 4, 10, 16),
        ("f\ufffdur", 4, 16, 21),
    ]


@pytest.mark.parametrize("size", [1000, 100_000])
def test_a_long_line_loses_its_middle_but_no_offset_moves(size):
    long, after = lines_of(b"a" * 50_000 + b"z\nnext\n", size)
    assert (len(long[0]) < MAX_LINE_BYTES + 10, long[0][-1], long[3]) == (True, "z", 50_002)
    assert after == ("next", 2, 50_002, 50_007)


def test_only_lines_with_a_trigger_are_candidates():
    scanner = Scanner(TRIGGERS, Counter())
    scanner.load(b"app: DEBUG: ready\napp: INFO: ready\nBUG: one BUG: two\nINFO: task x\nBUG: cut")
    found = [line[0] for line in iter(scanner.next_candidate, None)]
    assert found == ["BUG: one BUG: two", "INFO: task x"]


@pytest.mark.parametrize("line", ["INFO: \x1b[0mtask x", "INFO    : task x", "INFO:\n"])
def test_a_trigger_is_found_when_a_wrapper_changed_it_at_its_colon(line):
    assert TRIGGERS.are_in(line)


def test_more_triggers_than_one_search_takes_are_all_found():
    words = [f"word{number:03}" for number in range(200)]
    assert len(Triggers(words).find(" ".join(words).encode())) == len(words)


@pytest.mark.parametrize(
    ("line", "count"), [(b"chatter\n", LOOK_BACK_LINES), (b" f+0x1/0x2\n", 100)]
)
def test_the_look_back_goes_further_inside_a_stack(line, count):
    scanner = Scanner(TRIGGERS, Counter())
    scanner.load(line * 100 + b"BUG: x\n")
    scanner.seek(scanner.next_candidate()[2])
    scanner.rewind(far=False)
    assert next(iter(scanner.next_lines()))[1] == 101 - count


@pytest.mark.parametrize(
    ("pattern", "literals"),
    [
        (r"acme \S+: FATAL: (?P<what>[a-z ]+)", ("FATAL:",)),
        (r"^firmware halted\.$", ("firmware halted.",)),
        (r"colou?r bars", ("r bars",)),
        (r"x (?:halted|wedged) y", ("halted", "wedged")),
        (r"halted|wedged", ("halted", "wedged")),
        (r"(?:optional )?word", ("word",)),
        (r"[[:alpha:]]+ab[]x]cd\x41ef\pLgh", ()),
        (r"halted|\d+", ()),
        (r"(?i)halted", ()),
    ],
)
def test_every_match_of_a_users_regex_holds_one_of_its_literals(pattern, literals):
    assert UserRegex(pattern).literals == literals
