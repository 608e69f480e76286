"""The daemon's one source of time. Parts take a `Clock`, so that tests can move time forward."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager, suppress
from datetime import UTC, datetime


class Clock:
    """Tells the time, and waits for it."""

    def now(self) -> float:
        """Unix seconds, for times that are shown or that outlast the process."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds on a clock that nobody can set, for measuring how long something lasts."""
        return time.monotonic()

    def timeout(self, seconds: float) -> AbstractAsyncContextManager[object]:
        """Like `asyncio.timeout`: cancel the block after this long, and raise TimeoutError."""
        return asyncio.timeout(seconds)

    async def sleep(self, seconds: float, until: asyncio.Event | None = None) -> None:
        """Wait this long, or until the event is set if that comes first."""
        with suppress(TimeoutError):
            async with self.timeout(seconds):
                await (until or asyncio.Event()).wait()


def to_unix_s(rfc3339: str | None, default: float) -> float:
    """A crash's time in Unix seconds; `default` if it has none that can be used."""
    try:
        moment = datetime.fromisoformat(rfc3339 or "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        return default


def to_rfc3339(unix_s: float) -> str:
    """A time in UTC, to the second."""
    return datetime.fromtimestamp(unix_s // 1, UTC).isoformat().replace("+00:00", "Z")
