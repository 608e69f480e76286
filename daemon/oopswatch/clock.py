"""The daemon's one source of time. Parts take a `Clock`, so that tests can move time forward."""

import asyncio
import time
from contextlib import suppress


class Clock:
    """Tells the time, and waits for it."""

    def now(self) -> float:
        """Unix seconds, for times that are shown or that outlast the process."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds on a clock that nobody can set, for measuring how long something lasts."""
        return time.monotonic()

    async def sleep(self, seconds: float, until: asyncio.Event | None = None) -> None:
        """Wait this long, or until the event is set if that comes first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await (until or asyncio.Event()).wait()
