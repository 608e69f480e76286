"""However a lab log arrives, the store ends up with the crashes that `parse` finds in it."""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry

from oopswatch.intake.committer import Outlet
from oopswatch.intake.lulls import MANY, Lulls
from oopswatch.intake.metrics import IntakeMetrics
from oopswatch.intake.pipeline import Pipeline
from oopswatch.intake.status import Health
from oopswatch.intake.streams import SpooledStream
from oopswatch.intake.turns import Turns
from oopswatch.kernel import parse
from oopswatch.sources.settings import SourceSettings
from oopswatch.store import Store
from oopswatch.store.consoles.spool import Spools
from tests.support.intake import append, intake_rig, skip_time
from tests.support.logs import GPF_LOG, lab_logs
from tests.support.waiting import DEADLINE_S

PAUSES_S = {"none": 0, "short pause": 0.3, "long pause": 2.5}


def essence(crashes):
    """What is left without the fields that say how and when a crash was read."""
    unplaced = {"id": None, "revision": 0, "time": None, "source": None, "lines": ()}
    return [replace(each, **unplaced) for each in sorted(crashes, key=lambda each: each.offset)]


def line_ends(data):
    return list(accumulate(map(len, data.splitlines(keepends=True))))


class Lab:
    """Streams that can be paused, stopped and killed, in front of a real store and spool."""

    def __init__(self, store):
        self.store, self.stored = store, {}
        self.metrics = IntakeMetrics(CollectorRegistry())
        self.spools = Spools(store.folder / "spool", 1024 * 1024)
        store.subscribe(lambda seen: self.stored.update({seen.crash.id: seen.crash}))

    async def play(self, name, steps):
        """Feed each piece, and do what comes with it. Returns what was stored."""
        await self._start(name)
        for piece, then in steps:
            self.stream.feed(piece)
            if then in ("restart", "kill"):
                await self._stop(save=then == "restart")
                await self._start(name)
            elif PAUSES_S[then]:
                await self.stream.drain()
                skip_time(PAUSES_S[then])
                for _ in range(2):  # One turn for the timer to fall due, and one to run.
                    await asyncio.sleep(0)
        self.stream.end_input()
        await self.stream.drain()
        await self._stop(save=True)
        return essence(each for each in self.stored.values() if each.source == name)

    async def _start(self, name):
        health = Health(name, name, {}, SourceSettings(source="-"), self.metrics, discovered=False)
        saved = await self.store.cursor(name)
        outlet = Outlet(self.store)
        self.pipeline = Pipeline(outlet, Turns(), name, saved, health, report_reboots=False)
        self.spool = await self.spools.open(name, pytest.fail)
        self.stream = SpooledStream(self.pipeline, self.spool, health, lulls=Lulls())

    async def _stop(self, save):
        self.stream.stop()
        if save:
            await self.pipeline.committer.flush()
        self.pipeline.committer.abandon()
        await self.spool.close()
        await self.store.write(lambda db: None)  # A commit that was under way has now landed.
        await asyncio.sleep(0)


@asynccontextmanager
async def open_lab(folder):
    lab = Lab(await Store.open(Path(folder), CollectorRegistry()))
    try:
        yield lab
    finally:
        lab.spools.close()
        await lab.store.close()


@st.composite
def arrivals(draw, events):
    """A lab log in pieces, each with what happens after it."""
    data = draw(st.sampled_from(lab_logs())).read_bytes()
    places = st.integers(1, len(data) - 1) | st.sampled_from(line_ends(data))
    cuts = sorted({0, len(data), *draw(st.lists(places, max_size=12))})
    return data, [(data[a:b], draw(st.sampled_from(events))) for a, b in pairwise(cuts)]


@settings(max_examples=40)
@given(arrivals([*PAUSES_S, "restart", "kill"]), st.sampled_from([0, MANY]))
def test_any_chunks_pauses_and_restarts_of_a_spooled_console(arrival, many):
    data, steps = arrival

    async def play(folder):
        async with open_lab(folder) as lab:
            return await lab.play("vm", steps)

    with tempfile.TemporaryDirectory() as folder, patch("oopswatch.intake.lulls.MANY", many):
        assert asyncio.run(play(folder)) == essence(parse(data))


@settings(max_examples=12)
@given(arrivals(["long pause", "restart"]))
def test_any_chunks_pauses_and_restarts_of_a_file(arrival):
    data, steps = arrival

    async def play(folder):
        log = folder / "vm.log"
        log.touch()
        async with intake_rig(folder / "state") as rig:
            await rig.start(log)
            for piece, then in steps:
                append(log, piece)
                skip_time(PAUSES_S["long pause"])
                await asyncio.sleep(0.01)
                if then == "restart":
                    await rig.stop()
                    await rig.start(log)
            log.unlink()
            await rig.until(rig.intake.problems)
        return essence(rig.crashes)

    # A stop that gave up on a slow disk would store crashes behind the rig's back.
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("oopswatch.intake.intake.STOP_S", DEADLINE_S),
    ):
        assert asyncio.run(play(Path(folder))) == essence(parse(data))


@pytest.mark.parametrize("many", [0, MANY], ids=["in lulls", "at once"])
async def test_single_bytes_and_a_pause_after_every_line(tmp_path, monkeypatch, many):
    monkeypatch.setattr("oopswatch.intake.lulls.MANY", many)
    async with open_lab(tmp_path) as lab:
        for log in lab_logs()[::60]:
            data = log.read_bytes()
            steps = [(bytes([byte]), "long pause" if byte == 10 else "none") for byte in data]
            assert await lab.play(str(log), steps) == essence(parse(data)), log.name


@pytest.mark.parametrize(
    "log", [GPF_LOG, lab_logs("lab-tagged/*.log")[0]], ids=lambda log: log.parent.name
)
async def test_a_restart_at_each_line(tmp_path, log):
    data = log.read_bytes()
    expected = essence(parse(data))
    assert expected
    async with open_lab(tmp_path) as lab:
        for cut in line_ends(data):
            steps = [(data[:cut], "long pause"), (b"", "restart"), (data[cut:], "none")]
            assert await lab.play(f"cut at {cut}", steps) == expected, cut
