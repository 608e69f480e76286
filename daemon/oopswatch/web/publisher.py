"""Keeps the list of consoles in the state folder, so that commands need no way in to the daemon."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from oopswatch.store.consoles import snapshot
from oopswatch.web.triage import Triage

INTERVAL_S = 2.0
"""How far behind `oopswatch consoles` can be. An unchanged list is not written again."""

STARTING_INTERVAL_S = 0.25

REST_PER_WORK = 20
"""A list so long that it is slow to write is written less often, in a twentieth of the time."""


@asynccontextmanager
async def publishing(triage: Triage) -> AsyncIterator[None]:
    """Publish for as long as the context lasts."""
    with ExitStack() as stack:
        with suppress(OSError):  # A full disk is the store's to report.
            stack.enter_context(snapshot.keeping(triage.store.folder))
        stack.callback(asyncio.create_task(_publish(triage)).cancel)
        yield


async def _publish(triage: Triage) -> None:
    saved: Sequence[snapshot.Status] = ()
    while True:
        started = time.monotonic()
        # There are none only while the daemon starts or stops, which must not wipe the last list.
        if (statuses := triage.statuses()) and statuses != saved:
            with suppress(OSError):
                await asyncio.to_thread(_save, triage.store.folder, statuses)
                saved = statuses
        rest_s = (time.monotonic() - started) * REST_PER_WORK
        await asyncio.sleep(max(INTERVAL_S if saved else STARTING_INTERVAL_S, rest_s))


def _save(folder: Path, statuses: Sequence[snapshot.Status]) -> None:
    snapshot.save(folder, statuses)
