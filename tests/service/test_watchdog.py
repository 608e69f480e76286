import asyncio
import threading
from contextlib import asynccontextmanager

from structlog.testing import capture_logs

from oopswatch.config import Config
from oopswatch.service.app import assembled
from oopswatch.service.watchdog import feed_while_moving
from oopswatch.store import StoreError
from tests.support.waiting import eventually

TIMEOUT_S = 0.04


@asynccontextmanager
async def watched(tmp_path):
    """The real parts, and a list that grows with each feeding."""
    config = Config(state=str(tmp_path), web={"listen": "127.0.0.1:0"})
    feeds = []
    async with assembled(config) as parts, parts.intake.running():
        feeding = feed_while_moving(lambda: feeds.append(1), parts.probes(), TIMEOUT_S)
        task = asyncio.create_task(feeding)
        try:
            await eventually(lambda: feeds)
            yield parts, feeds
        finally:
            task.cancel()


def told(records, event):
    return [record["stage"] for record in records if record["event"] == event]


async def test_a_hung_store_starves_it_until_it_moves_again(tmp_path):
    hanging, release = threading.Event(), threading.Event()
    async with watched(tmp_path) as (parts, feeds):
        hang = asyncio.create_task(parts.store.write(lambda _: (hanging.set(), release.wait())))
        try:
            await eventually(hanging.is_set)
            fed = len(feeds)
            await asyncio.sleep(TIMEOUT_S * 3)
            assert len(feeds) <= fed + 1  # One round may have been past the store already.
        finally:
            release.set()
        await hang
        await eventually(lambda: len(feeds) > fed + 1)


async def test_a_store_that_answers_with_errors_does_not(tmp_path, monkeypatch):
    async def full(*_):
        raise StoreError("database or disk is full")

    async with watched(tmp_path) as (parts, feeds):
        monkeypatch.setattr(parts.store, "write", full)
        feeds.clear()
        await eventually(lambda: len(feeds) > 2)


async def test_the_log_names_a_stage_that_is_stuck_or_broken():
    async def broken():
        raise RuntimeError

    feeds = []
    with capture_logs() as records:
        probes = {"a": broken, "b": asyncio.Event().wait}
        task = asyncio.create_task(feed_while_moving(lambda: feeds.append(1), probes, TIMEOUT_S))
        await eventually(lambda: told(records, "the pipeline is stuck"))
        task.cancel()
    assert told(records, "the pipeline is broken") == ["a"]
    assert told(records, "the pipeline is stuck") == ["b"]
    assert not feeds
