import asyncio
import threading
from contextlib import asynccontextmanager

from structlog.testing import capture_logs

from oopswatch.config import Config
from oopswatch.runtime.clock import Clock
from oopswatch.service.app import open_app
from oopswatch.service.watchdog import feed_watchdog
from oopswatch.store import StoreError
from tests.support.waiting import eventually

TIMEOUT_S = 0.04


@asynccontextmanager
async def watched(tmp_path):
    """The real app, and a list that grows with each feeding."""
    config = Config(state=str(tmp_path), web={"listen": "127.0.0.1:0"})
    feeds = []
    async with open_app(config) as app, app.intake.running():
        feeding = feed_watchdog(lambda: feeds.append(1), app.probes(), TIMEOUT_S, app.clock)
        task = asyncio.create_task(feeding)
        try:
            await eventually(lambda: feeds)
            yield app, feeds
        finally:
            task.cancel()


def stages_logged(records, event):
    return [record["stage"] for record in records if record["event"] == event]


async def test_it_is_not_fed_while_the_store_hangs(tmp_path):
    hanging, release = threading.Event(), threading.Event()
    async with watched(tmp_path) as (app, feeds):
        hang = asyncio.create_task(app.store.write(lambda _: (hanging.set(), release.wait())))
        try:
            await eventually(hanging.is_set)
            fed = len(feeds)
            await asyncio.sleep(TIMEOUT_S * 3)
            assert len(feeds) <= fed + 1  # One round may have been past the store already.
        finally:
            release.set()
        await hang
        await eventually(lambda: len(feeds) > fed + 1)


async def test_it_is_fed_while_the_store_answers_with_errors(tmp_path, monkeypatch):
    async def full(*_):
        raise StoreError("database or disk is full")

    async with watched(tmp_path) as (app, feeds):
        monkeypatch.setattr(app.store, "write", full)
        feeds.clear()
        await eventually(lambda: len(feeds) > 2)


async def test_the_log_names_a_stage_that_is_stuck_or_broken():
    async def broken():
        raise RuntimeError

    feeds = []
    with capture_logs() as records:
        probes = {"a": broken, "b": asyncio.Event().wait}
        task = asyncio.create_task(
            feed_watchdog(lambda: feeds.append(1), probes, TIMEOUT_S, Clock())
        )
        await eventually(lambda: stages_logged(records, "the pipeline is stuck"))
        task.cancel()
    assert stages_logged(records, "the pipeline is broken") == ["a"]
    assert stages_logged(records, "the pipeline is stuck") == ["b"]
    assert not feeds
