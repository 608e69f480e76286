"""Among many busy consoles, harmless output waits a little. A crash never does."""

import asyncio

import pytest

from oopswatch.intake.lulls import LONGEST_S, MANY, Lulls
from oopswatch.store.consoles.spool import spool_folder
from tests.support.intake import CHATTER, halves, skip_time
from tests.support.waiting import eventually


async def test_lulls_are_for_many_streams_and_each_ends_once():
    lulls, ended = Lulls(), []
    ends = [lambda number=number: ended.append(number) for number in range(MANY + 1)]
    assert not any(lulls.allows(end) for end in 2 * ends[:-1])
    assert lulls.allows(ends[-1])
    skip_time(LONGEST_S)
    await eventually(lambda: len(ended) >= len(ends))
    assert sorted(ended) == list(range(len(ends)))
    assert not lulls.allows(ends[0])


async def test_an_end_that_throws_holds_up_no_other(monkeypatch):
    monkeypatch.setattr("oopswatch.intake.lulls.BEAT_S", 10 * LONGEST_S)  # They share a beat.
    lulls, ended, errors = Lulls(), [], []
    asyncio.get_running_loop().set_exception_handler(lambda _, error: errors.append(error))
    lulls.allows(lambda: 1 / 0)
    lulls.allows(lambda: ended.append("other"))
    skip_time(LONGEST_S)
    await eventually(lambda: ended and errors)
    assert [type(error["exception"]) for error in errors] == [ZeroDivisionError]


@pytest.fixture
def in_a_lull(rig, monkeypatch):
    """Starts a console, and gives its stream: one line was passed on, and a second came."""

    class Busy:
        address, path = "busy:", None

        async def follow(self, console):
            streams.append(await console.live())
            console.set_state("up")
            await asyncio.Event().wait()

    async def start(**settings):
        await rig.start("-", **settings)
        streams[0].feed(CHATTER)
        streams[0].feed(CHATTER)
        return streams[0]

    streams = []
    monkeypatch.setattr("oopswatch.intake.lulls.MANY", 0)
    monkeypatch.setattr("oopswatch.intake.intake.parse_source", lambda text: Busy())
    return start


async def test_harmless_output_is_passed_on_in_time(rig, in_a_lull):
    await in_a_lull()
    assert rig.metric("read_bytes_total") == len(CHATTER)
    skip_time(LONGEST_S)
    await rig.has_read(2 * len(CHATTER))


async def test_no_part_of_a_crash_waits(rig, in_a_lull):
    stream, fed = await in_a_lull(), 2 * len(CHATTER)
    for half in halves("f"):
        stream.feed(half)
        fed += len(half)
        assert rig.metric("read_bytes_total") == fed
    await rig.expect("f")


async def test_stopping_spools_what_was_waiting(rig, in_a_lull):
    await in_a_lull()
    await rig.stop()
    [segment] = spool_folder(rig.folder / "spool", "busy:").iterdir()
    assert segment.read_bytes() == 2 * CHATTER


async def test_nothing_waits_where_a_lull_would_pass_for_silence(rig, in_a_lull):
    await in_a_lull(expect_output_every=LONGEST_S)
    assert rig.metric("read_bytes_total") == 2 * len(CHATTER)
