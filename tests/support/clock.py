"""The clock that tests inject."""

import asyncio
from contextlib import asynccontextmanager

from oopswatch.runtime.clock import Clock


class FastForwardClock(Clock):
    """Real time, plus whatever the test has skipped. Skipping ends the waits that it passes."""

    def __init__(self):
        self.wall_error_s = 0.0
        """How far someone has set the wall clock; the monotonic one does not follow."""
        self._skipped_s = 0.0
        self._timeouts = {}

    def now(self):
        return super().now() + self._skipped_s + self.wall_error_s

    def monotonic(self):
        return super().monotonic() + self._skipped_s

    def skip(self, seconds):
        self._skipped_s += seconds
        for timeout, loop in self._timeouts.items():
            if not timeout.expired():
                timeout.reschedule(max(loop.time(), timeout.when() - seconds))

    @asynccontextmanager
    async def timeout(self, seconds):
        async with asyncio.timeout(seconds) as timeout:
            self._timeouts[timeout] = asyncio.get_running_loop()
            try:
                yield timeout
            finally:
                del self._timeouts[timeout]
