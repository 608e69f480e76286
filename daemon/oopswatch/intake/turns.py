"""Shares the parser's time out, so that a flood or a backlog delays no other console's alert."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

SHARE = 0.02
"""Of the time, what one stream may take out of turn. A UART full of reports needs about half."""

BURST_S = 0.2
"""What it may save up: enough for the worst tangle of a dying machine."""

TURN_S = 0.005

BUSY = 0.65
"""Turns leave the process idle for the rest of the time. The threads that write to the disk need
the interpreter's lock back after every call, and would each time wait for a busy parser."""

ALONE_AFTER_S = 3.0
"""Once no other stream has had input for this long, none has an alert to come: no need to rest."""

MAX_REST_PER_TURN = 49
"""So turns get 2% of the time, however busy the process is otherwise."""


class Allowance:
    """The time that one stream may spend parsing without waiting for a turn."""

    def __init__(self) -> None:
        self._even_at = 0.0
        """When it will have earned all that it has spent."""

    def spend(self, cpu_s: float, now: float) -> None:
        """Note a piece of work. It counts in CPU time: a busy machine is not the stream's fault."""
        self._even_at = max(self._even_at, now) + cpu_s / SHARE

    def is_spent(self, now: float) -> bool:
        """Whether the stream has to take turns."""
        return (self._even_at - now) * SHARE > BURST_S


class Turns:
    """One queue for all the streams that have more to parse than their share."""

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self.others_fed_at = 0.0
        """When a stream last parsed something without a turn."""
        self._began = self._ended = self._used_before_s = 0.0
        """Of the latest stretch of work. Short turns share one, as no rest can be as short."""

    @asynccontextmanager
    async def take(self) -> AsyncIterator[float]:
        """Wait for a turn, and yield the event loop's time at which it ends."""
        loop = asyncio.get_running_loop()
        async with self._queue:
            await asyncio.sleep(0)
            if loop.time() >= self._began + TURN_S:
                while (rest_s := self._rested_at() - loop.time()) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(rest_s)
                self._began, self._used_before_s = loop.time(), time.process_time()
            yield self._began + TURN_S
            self._ended = loop.time()

    def _rested_at(self) -> float:
        if self._ended - self.others_fed_at > ALONE_AFTER_S:
            return self._ended
        worked_s = self._ended - self._began
        used_s = time.process_time() - self._used_before_s
        return min(self._began + used_s / BUSY, self._ended + worked_s * MAX_REST_PER_TURN)
