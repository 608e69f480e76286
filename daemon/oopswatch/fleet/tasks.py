"""Running tasks that call nats-py, which in several places swallows a cancellation."""

import asyncio
from collections.abc import Coroutine

INSIST_S = 0.1


async def together(*jobs: Coroutine[object, object, None]) -> None:
    """Like a TaskGroup, but it cancels until it is obeyed, and raises only the first failure."""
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


def _insist(task: asyncio.Task[None]) -> None:
    if task.cancel():
        task.get_loop().call_later(INSIST_S, _insist, task)
