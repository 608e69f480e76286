"""Running the fleet's jobs."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine

from oopswatch.store import StoreOutage

INSIST_S = 0.1
RETRY_S = 1.0


async def together(*jobs: Coroutine[object, object, None]) -> None:
    """Like a TaskGroup, but it raises only the first failure, and cancels until it is obeyed.

    nats-py swallows a cancellation in several places.
    """
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        for task in tasks:
            _insist(task)
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done and not task.cancelled():
            task.result()


async def despite_outages(write: Callable[[], Awaitable[object]]) -> None:
    """Try until the store works. It reports its own trouble, and heartbeats go on meanwhile."""
    while True:
        try:
            await write()
        except StoreOutage:
            await asyncio.sleep(RETRY_S)
        else:
            return


def _insist(task: asyncio.Task[None]) -> None:
    if task.cancel():
        task.get_loop().call_later(INSIST_S, _insist, task)
