"""However a lab log arrives, the store ends up with the crashes that `parse` finds in it."""

import asyncio
import tempfile
from collections import deque
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oopswatch.kernel import parse
from oopswatch.sources.settings import SourceSettings
from tests.support.intake import append, intake_rig
from tests.support.logs import GPF_LOG, lab_logs
from tests.support.waiting import DEADLINE_S

PAUSES_S = {"none": 0, "short pause": 0.3, "long pause": 2.5}


def essence(crashes):
    """What is left without the fields that say how and when a crash was read."""
    unplaced = {"id": None, "revision": 0, "time": None, "source": None, "lines": ()}
    unplaced |= {"boot": None, "machine": None}
    return [replace(each, **unplaced) for each in sorted(crashes, key=lambda each: each.offset)]


def line_ends(data):
    return list(accumulate(map(len, data.splitlines(keepends=True))))


async def play(rig, name, steps):
    """Append each piece to a console, and do what comes with it. Returns what was stored."""
    settings, steps = SourceSettings(source="-"), deque([*steps, (b"", "end")])
    consoles = rig.intake._consoles
    while steps:
        opening = consoles.open(name, name, {}, settings, discovered=False, skip_history=False)
        async with opening as console:
            stream, then = await console.live(), "none"
            while then in PAUSES_S:
                piece, then = steps.popleft()
                stream.append(piece)
                if PAUSES_S.get(then):
                    await stream.drain()
                    rig.clock.skip(PAUSES_S[then])
                    stream.step(rig.clock.monotonic())
            consoles.is_stopping = then != "end"
            if then == "kill":
                console.abandon()
        await rig.store.write(lambda db: None)  # A commit that was under way has now landed.
        await asyncio.sleep(0)
    return essence(each for each in rig.crashes if each.source == name)


@st.composite
def arrivals(draw, events):
    """A lab log in pieces, each with what happens after it."""
    data = draw(st.sampled_from(lab_logs())).read_bytes()
    places = st.integers(1, len(data) - 1) | st.sampled_from(line_ends(data))
    cuts = sorted({0, len(data), *draw(st.lists(places, max_size=12))})
    return data, [(data[a:b], draw(st.sampled_from(events))) for a, b in pairwise(cuts)]


@settings(max_examples=40)
@given(arrivals([*PAUSES_S, "restart", "kill"]))
def test_any_chunks_pauses_and_restarts_of_a_spooled_console(arrival):
    data, steps = arrival

    async def run(folder):
        async with intake_rig(folder) as rig:
            await rig.start()
            return await play(rig, "vm", steps)

    with tempfile.TemporaryDirectory() as folder:
        assert asyncio.run(run(Path(folder))) == essence(parse(data))


@settings(max_examples=12)
@given(arrivals(["long pause", "restart"]))
def test_any_chunks_pauses_and_restarts_of_a_file(arrival):
    data, steps = arrival

    async def run(folder):
        log = folder / "vm.log"
        log.touch()
        async with intake_rig(folder / "state") as rig:
            await rig.start(log)
            for piece, then in steps:
                append(log, piece)
                rig.clock.skip(PAUSES_S["long pause"])
                await asyncio.sleep(0.01)
                if then == "restart":
                    await rig.stop()
                    await rig.start(log)
            log.unlink()
            await rig.until(rig.health.problems)
        return essence(rig.crashes)

    # A stop that gave up on a slow disk would store crashes behind the rig's back.
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("oopswatch.intake.intake.STOP_S", DEADLINE_S),
    ):
        assert asyncio.run(run(Path(folder))) == essence(parse(data))


async def test_single_bytes_and_a_pause_after_every_line(rig):
    await rig.start()
    for log in lab_logs()[::60]:
        data = log.read_bytes()
        steps = [(bytes([byte]), "long pause" if byte == 10 else "none") for byte in data]
        assert await play(rig, str(log), steps) == essence(parse(data)), log.name


@pytest.mark.parametrize(
    "log", [GPF_LOG, lab_logs("lab-tagged/*.log")[0]], ids=lambda log: log.parent.name
)
async def test_a_restart_at_each_line(rig, log):
    data = log.read_bytes()
    expected = essence(parse(data))
    assert expected
    await rig.start()
    for cut in line_ends(data):
        steps = [(data[:cut], "long pause"), (b"", "restart"), (data[cut:], "none")]
        assert await play(rig, f"cut at {cut}", steps) == expected, cut
