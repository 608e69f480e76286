from hypothesis import given
from hypothesis import strategies as st

from oopswatch.sources.stream import command
from oopswatch.sources.stream.command import ReplayFilter
from tests.support.intake import CHATTER
from tests.support.printk import stamped

OLD, NEW = stamped(CHATTER * 30), stamped(CHATTER * 3, uptime_s=9)


def tail_of(output):
    earlier = ReplayFilter(b"")
    assert earlier.take(output, 0) == output
    return earlier.distinct_tail


@given(st.integers(1, 2000), st.integers(0, len(OLD) - command.TAIL_BYTES))
def test_a_replay_is_dropped_however_it_is_cut_and_though_its_start_is_gone(size, overwritten):
    output, run = OLD[overwritten:] + NEW, ReplayFilter(tail_of(OLD))
    chunks = (output[at : at + size] for at in range(0, len(output), size))
    assert b"".join(run.take(chunk, 0) for chunk in chunks) == NEW
    assert run.deadline is None


def test_other_output_is_held_within_bounds_and_never_lost():
    run = ReplayFilter(tail_of(OLD))
    assert (run.take(NEW, 100), run.deadline) == (b"", 100 + command.QUIET_S)
    assert (run.take(NEW, 109.5), run.deadline) == (b"", 100 + command.MAX_HOLD_S)
    flood = b"x" * command.MAX_HELD_BYTES
    assert run.take(flood, 109.6) == NEW + NEW + flood


def test_text_that_any_boot_may_print_is_not_distinct():
    assert tail_of(CHATTER * 30) is None
    assert tail_of(b"[    0.000000] Linux version 6.1.0\n") is None
