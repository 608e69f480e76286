"""A lull never holds back a read that could wake the parser."""

import pytest

from oopswatch.kernel import LiveParser
from oopswatch.kernel.lull import MAX_READ_BYTES, MAX_READS
from oopswatch.kernel.triggers import TRIGGERS
from tests.support.intake import CHATTER, halves


def lull_after(data):
    parser = LiveParser()
    parser.feed(data)
    return parser.lull()


def test_harmless_reads_are_gathered_in_order():
    lull = lull_after(CHATTER)
    assert all(map(lull.takes, [b"one\ntw", b"o\n"]))
    assert not lull.takes(b"WARNING")
    assert bytes(lull) == b"one\ntwo\n"


@pytest.mark.parametrize("trigger", TRIGGERS)
def test_a_trigger_ends_it_however_it_is_cut(trigger):
    for parsed in range(len(trigger)):
        lull = lull_after(CHATTER + trigger[:parsed])
        assert not all(lull.takes(bytes([byte])) for byte in trigger[parsed:])


def test_the_end_of_a_line_with_a_trigger_does_not_wait():
    assert not lull_after(b"Kernel panic - not syncing: " + b"x" * 100).takes(b"\n")


def test_there_is_none_during_a_crash_or_in_utf_16():
    assert lull_after(halves("f")[0]) is None
    assert lull_after(CHATTER.decode().encode("utf-16")) is None


def test_it_is_bounded():
    lull = lull_after(CHATTER)
    assert not lull.takes(bytes(MAX_READ_BYTES + 1))
    assert sum(lull.takes(CHATTER) for _ in range(2 * MAX_READS)) == MAX_READS
