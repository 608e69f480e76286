"""Runs the sources' blocking calls, in threads that nothing else depends on.

A call on a dead network mount can hang for good. It must hold up neither alerts, whose host names
are resolved in asyncio's default threads, nor the files on other mounts.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import ParamSpec, TypeVar

BUSY_THREADS = 8
"""How many calls run at once, not counting hung ones. More would only contend for Python's lock."""

HUNG_S = 0.1
"""A call that has lasted this long no longer counts, so another thread takes its place."""

MAX_THREADS = 10_000
"""Enough for a hung call of every console. A thread is started only when none is idle."""

P = ParamSpec("P")
T = TypeVar("T")

_threads = ThreadPoolExecutor(MAX_THREADS, "source")


async def in_thread(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """The result of a call that blocks."""
    loop = asyncio.get_running_loop()
    async with _places(loop):
        result = loop.run_in_executor(_threads, partial(call, *args, **kwargs))
        try:
            await asyncio.wait([result], timeout=HUNG_S)
        except asyncio.CancelledError:
            result.cancel()
            raise
    return await result


@lru_cache(maxsize=1)
def _places(_loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(BUSY_THREADS)
