import asyncio
import os

import pytest

from oopswatch.sources.stream.pipes import StdinSource
from tests.support.intake import halves, warning


async def test_successive_writers_to_a_fifo_make_one_input(rig, tmp_path):
    fifo = tmp_path / "console"
    os.mkfifo(fifo)
    await rig.start(fifo)
    written = 0
    for piece in halves("joined"):
        written += fifo.write_bytes(piece)
        await rig.has_read(written)
    await rig.expect("joined")
    assert rig.health.problems() == []


async def test_a_fifo_that_is_made_anew_is_opened_anew(rig, tmp_path):
    fifo = tmp_path / "console"
    os.mkfifo(fifo)
    await rig.start(fifo)
    fifo.unlink()
    await rig.until(rig.health.problems)
    os.mkfifo(fifo)
    await rig.until(lambda: not rig.health.problems())
    fifo.write_bytes(warning("again"))
    await rig.expect("again")


@pytest.mark.parametrize("way", ["pipe", "redirection", "process substitution"])
async def test_each_run_on_standard_input_counts_and_ends(rig, tmp_path, monkeypatch, way):
    for runs in (1, 2):
        if way == "redirection":
            (tmp_path / "log").write_bytes(warning("same"))
            fd = os.open(tmp_path / "log", os.O_RDONLY)
        else:
            fd, writer = os.pipe()
            os.write(writer, warning("same"))
            os.close(writer)
        monkeypatch.setattr("oopswatch.sources.registry.StdinSource", lambda fd=fd: StdinSource(fd))
        await rig.start(f"/dev/fd/{fd}" if way == "process substitution" else "-")
        await asyncio.wait_for(rig.intake.finished(), 60)
        await rig.stop()
        os.close(fd)
        assert rig.functions == ["same"] * runs
