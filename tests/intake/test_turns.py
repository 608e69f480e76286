"""A console that takes more than its share of the parser waits, and loses nothing by it."""

import asyncio
import os

import pytest

from oopswatch.intake.committer import MAX_AHEAD
from oopswatch.intake.turns import BURST_S, SHARE, Allowance, Turns
from tests.support.intake import CHATTER, append, warning
from tests.support.waiting import eventually


def test_a_stream_within_its_share_never_waits():
    allowance = Allowance()
    for second in range(1000):
        allowance.spend(SHARE * 0.9, second)
        assert not allowance.is_spent(second + SHARE)


def test_a_long_quiet_saves_up_one_burst_and_no_more():
    allowance = Allowance()
    allowance.spend(BURST_S * 0.9, 1e6)
    assert not allowance.is_spent(1e6 + BURST_S)
    allowance.spend(BURST_S, 1e6 + BURST_S)
    assert allowance.is_spent(1e6 + 2 * BURST_S)
    assert not allowance.is_spent(1e6 + BURST_S / SHARE)


async def test_turns_go_round():
    turns, order = Turns(), []

    async def work(name):
        for _ in range(3):
            async with turns.take():
                order.append(name)

    await asyncio.gather(*map(work, "abc"))
    assert "".join(order) == "abcabcabc"


@pytest.fixture
def flooder(tmp_path, monkeypatch):
    """A FIFO whose first report spends all its allowance."""
    monkeypatch.setattr("oopswatch.intake.turns.SHARE", 1e-12)
    monkeypatch.setattr("oopswatch.intake.turns.BURST_S", 0)
    monkeypatch.setattr("oopswatch.intake.pipeline.NEGLIGIBLE_BYTES", 0)
    os.mkfifo(tmp_path / "flooder")
    return tmp_path / "flooder"


async def test_a_flood_is_read_but_waits_for_its_turn_while_others_are_parsed(
    rig, flooder, tmp_path
):
    os.mkfifo(calm := tmp_path / "calm")
    await rig.start(flooder, calm)
    append(flooder, warning("first"))
    await rig.expect("first")
    async with rig.intake._shared.turns.take():
        append(flooder, warning("flood"))
        await rig.has_read(len(warning("first") + warning("flood")))
        append(calm, warning("calm"))
        await rig.expect("first", "calm")
    await rig.expect("first", "calm", "flood")


async def test_a_flood_does_not_wait_in_a_spool_that_keeps_nothing(rig, flooder):
    (rig.folder / "spool").write_text("in the way")
    await rig.start(flooder)
    append(flooder, warning("first"))
    await eventually(rig.intake.problems)
    append(flooder, warning("second"))
    await rig.expect("first", "second")


async def test_a_backlog_of_crashes_is_committed_a_few_at_a_time(rig, tmp_path):
    log = tmp_path / "vm.log"
    log.touch()
    await rig.start(log)
    commit, sizes = rig.store.commit, []

    async def slow(stream, cursor, crashes, machine):
        sizes.append(len(crashes))
        await asyncio.sleep(1)
        return await commit(stream, cursor, crashes, machine)

    rig.store.commit = slow
    append(log, (warning("again") + CHATTER * 200) * 60)
    await rig.expect(*["again"] * 60)
    assert max(sizes) <= 2 * MAX_AHEAD
