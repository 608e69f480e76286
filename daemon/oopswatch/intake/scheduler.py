"""Shares the event loop's time among the streams that have something to parse."""

import asyncio
import heapq
import itertools
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from oopswatch.runtime.clock import Clock

BEAT_S = 0.02
"""Due times are rounded up to this, so that thousands of streams share a few wake-ups."""

TURN_S = 0.005
REST_S = 0.001
"""After each turn of work the scheduler rests this long, and as long again as the turn overran.
Reading, storing and sending an alert take many steps of the event loop and of other threads, and
each would otherwise wait for a whole turn. A slice that ends a long tangle can take 0.1 s."""

MAX_REST_S = 0.1

PENALTY = 100
"""How far a job moves back in the queue for the CPU time that it takes. A console at 115200 baud
takes less than a hundredth of a core, so it stays ahead of every flood."""

MAX_PENALTY_S = 10.0
"""How soon a console that has stopped flooding is treated like the others again."""

CREDIT_S = 3.0
"""How much penalty a job may run up before it moves back: about what parsing one crash earns.
Without it, the consoles that have a crash would be served last when the core is full."""


class Job(ABC):
    """Work that is done in short steps."""

    queue_at = -math.inf
    """Its place in the queue: a time, which is in the future if it has lately worked much."""
    last_step_s = 0.0
    """The CPU time of its last step."""
    is_urgent = False
    """Whether it may spend its credit to pass the others in the queue."""

    @abstractmethod
    def step(self, now: float) -> bool:
        """Do a bounded piece of whatever is due. Returns whether more is due at once."""


class Scheduler:
    """Runs the jobs that are due, first those that have lately taken the least time."""

    def __init__(self, clock: Clock, cpu_time: Callable[[], float] = time.thread_time) -> None:
        self._clock, self._cpu_time = clock, cpu_time
        self._queue: list[tuple[float, int, Job]] = []
        self._queued: dict[Job, bool] = {}
        """Whether each was queued as urgent. One that became so has a second entry."""
        self._arrivals = itertools.count()
        self._later: dict[int, set[Job]] = {}
        self._beats: list[int] = []
        """The keys of `_later`, as a heap."""
        self._changed = asyncio.Event()

    def run_soon(self, job: Job, now: float) -> None:
        """Queue a job for one step. One that is queued already moves only on becoming urgent."""
        if job not in self._queued or (job.is_urgent and not self._queued[job]):
            self._queued[job] = job.is_urgent
            job.queue_at = max(job.queue_at, now - CREDIT_S)
            place = job.queue_at if job.is_urgent else max(job.queue_at, now)
            heapq.heappush(self._queue, (place, next(self._arrivals), job))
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
                overrun_s = self._clock.monotonic() - now - TURN_S
                await self._clock.sleep(REST_S + min(overrun_s, MAX_REST_S))
            elif self._beats:
                wait_s = self._beats[0] * BEAT_S - self._clock.monotonic()
                await self._clock.sleep(wait_s, until=self._changed)
            else:
                await self._changed.wait()

    def _take_turn(self, now: float) -> None:
        ends, used_s = now + TURN_S, self._cpu_time()
        while self._queue and now < ends:
            job = heapq.heappop(self._queue)[-1]
            if self._queued.pop(job, None) is None:
                continue
            has_more = job.step(now)
            now, job.last_step_s = self._clock.monotonic(), self._cpu_time() - used_s
            used_s += job.last_step_s
            job.queue_at = min(job.queue_at + job.last_step_s * PENALTY, now + MAX_PENALTY_S)
            if has_more:
                self.run_soon(job, now)
