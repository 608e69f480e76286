"""The clock that tests inject."""

import asyncio

from oopswatch.clock import Clock


class FastForwardClock(Clock):
    """Real time, plus whatever the test has skipped. Skipping ends the sleeps that it passes."""

    def __init__(self):
        self.wall_error_s = 0.0
        """How far someone has set the wall clock; the monotonic one does not follow."""
        self._skipped_s = 0.0
        self._sleepers = {}

    def now(self):
        return super().now() + self._skipped_s + self.wall_error_s

    def monotonic(self):
        return super().monotonic() + self._skipped_s

    def skip(self, seconds):
        self._skipped_s += seconds
        for timeout, loop in self._sleepers.items():
            if not timeout.expired():
                timeout.reschedule(max(loop.time(), timeout.when() - seconds))

    async def sleep(self, seconds, until=None):
        timeout = asyncio.timeout(seconds)
        try:
            async with timeout:
                self._sleepers[timeout] = asyncio.get_running_loop()
                await (until or asyncio.Event()).wait()
        except TimeoutError:
            pass
        finally:
            self._sleepers.pop(timeout, None)
