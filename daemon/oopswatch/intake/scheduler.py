"""Shares the event loop's time among the streams that have something to parse."""

import asyncio
import heapq
import itertools
import math
from abc import ABC, abstractmethod

from oopswatch.clock import Clock

BEAT_S = 0.02
"""Due times are rounded up to this, so that thousands of streams share a few wake-ups."""

TURN_S = 0.005
REST_S = 0.001
"""After each turn of work the scheduler rests. Reading, storing and sending an alert take many
steps of the event loop and of other threads, and each would otherwise wait for a whole turn."""

PENALTY = 100
"""How far a job moves back in the queue for the time that it takes. A console at 115200 baud takes
less than a hundredth of the time, so it stays ahead of every flood."""

MAX_PENALTY_S = 10.0
"""How soon a console that has stopped flooding is treated like the others again."""


class Job(ABC):
    """Work that is done in short steps."""

    queue_at = 0.0
    """Its place in the queue: a time, which is in the future if it has lately worked much."""

    @abstractmethod
    def step(self, now: float) -> bool:
        """Do a bounded piece of whatever is due. Returns whether more is due at once."""


class Scheduler:
    """Runs the jobs that are due, first those that have lately taken the least time."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._queue: list[tuple[float, int, Job]] = []
        self._queued: set[Job] = set()
        self._arrivals = itertools.count()
        self._later: dict[int, set[Job]] = {}
        self._beats: list[int] = []
        """The keys of `_later`, as a heap."""
        self._changed = asyncio.Event()

    def run_soon(self, job: Job, now: float) -> None:
        """Queue a job for one step, unless it is queued already."""
        if job not in self._queued:
            self._queued.add(job)
            job.queue_at = max(job.queue_at, now)
            heapq.heappush(self._queue, (job.queue_at, next(self._arrivals), job))
            self._changed.set()

    def run_at(self, job: Job, when: float) -> None:
        """Queue a job at a monotonic time. This cannot be undone: a needless step does nothing."""
        beat = math.floor(when / BEAT_S) + 1
        if beat not in self._later:
            self._later[beat] = set()
            heapq.heappush(self._beats, beat)
            self._changed.set()
        self._later[beat].add(job)

    async def run(self) -> None:
        """Run jobs until cancelled."""
        while True:
            now = self._clock.monotonic()
            while self._beats and self._beats[0] * BEAT_S <= now:
                for job in self._later.pop(heapq.heappop(self._beats)):
                    self.run_soon(job, now)
            self._take_turn(now)
            self._changed.clear()
            if self._queue:
                await self._clock.sleep(REST_S)
            elif self._beats:
                wait_s = self._beats[0] * BEAT_S - self._clock.monotonic()
                await self._clock.sleep(wait_s, until=self._changed)
            else:
                await self._changed.wait()

    def _take_turn(self, now: float) -> None:
        ends = now + TURN_S
        while self._queue and now < ends:
            job = heapq.heappop(self._queue)[-1]
            self._queued.remove(job)
            began, has_more = now, job.step(now)
            now = self._clock.monotonic()
            job.queue_at = min(job.queue_at + (now - began) * PENALTY, now + MAX_PENALTY_S)
            if has_more:
                self.run_soon(job, now)
