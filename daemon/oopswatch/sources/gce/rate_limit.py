"""Keeps all the requests to one project within its quota."""

import asyncio
from weakref import WeakValueDictionary

from oopswatch.runtime.backoff import backoff_s
from oopswatch.runtime.clock import Clock

FIRST_PAUSE_S = 2.0
LONGEST_PAUSE_S = 60.0
"""Google refills a quota every minute."""


class RateLimiter:
    """Spaces requests evenly, first come first served, so that no instance starves."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._queue = asyncio.Lock()
        self._next_at = 0.0
        self._paused_until = 0.0
        self._refusals = 0

    async def acquire(self, requests_per_minute: int) -> None:
        """Wait until one request may be made."""
        async with self._queue:
            while (wait_s := max(self._next_at, self._paused_until) - self._clock.monotonic()) > 0:
                await self._clock.sleep(wait_s)
            self._next_at = self._clock.monotonic() + 60 / requests_per_minute

    def note_refusal(self) -> None:
        """Pause all requests, for longer each time. Refusals during a pause do not extend it."""
        if (now := self._clock.monotonic()) >= self._paused_until:
            self._refusals += 1
            self._paused_until = now + backoff_s(self._refusals, FIRST_PAUSE_S, LONGEST_PAUSE_S)

    def note_success(self) -> None:
        """Start the next back-off from its shortest pause."""
        if self._clock.monotonic() >= self._paused_until:
            self._refusals = 0


_limiters: WeakValueDictionary[tuple[object, ...], RateLimiter] = WeakValueDictionary()


def limiter_for(endpoint: str, project: str, clock: Clock) -> RateLimiter:
    """The project's limiter. The quota is the project's, so separate sources have to share it."""
    return _limiters.setdefault((clock, endpoint, project), RateLimiter(clock))
