"""Emptying one target's share of the outbox."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import structlog

from oopswatch.alerts.retry import Outcome, Verdict, back_off_s
from oopswatch.store import Alert, Store, StoreError
from oopswatch.store.alerting import outbox

POLL_S = 5.0
"""The longest sleep. Commits end it at once; this notices other processes and clock jumps."""

MAX_PAUSE_S = 10.0
"""Between attempts at a failing target. Short, as the fault may lie with one alert alone."""

ROUND_ALERTS = 16
ROUND_S = 0.25
"""A backlog is sent in rounds, within which no alert waits for the last to be recorded."""

STOP_GRACE_S = 1.5
"""For an attempt that is under way at shutdown. Cut short, it would be sent again."""

log = structlog.get_logger()


class Target(Protocol):
    """Somewhere that alerts go."""

    name: str

    async def send(self, alert_id: str, alert: Alert, now: float) -> Outcome:
        """Make one attempt, in bounded time. A failure is an outcome, not an exception."""


class Clock:
    """The time, and waiting for it."""

    def now(self) -> float:
        """Unix seconds, since due times outlast the process."""
        return time.time()

    async def sleep(self, seconds: float, until: asyncio.Event | None = None) -> None:
        """Wait so long, or for the event if it comes first."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await (until or asyncio.Event()).wait()


class DeliveryWorker:
    """Delivers one target's alerts, one at a time and each at least once."""

    def __init__(
        self, store: Store, target: Target, count: Callable[[str, Verdict], None], clock: Clock
    ) -> None:
        self._store, self._target, self._count, self._clock = store, target, count, clock
        self._log = log.bind(webhook=target.name)
        self._failures = 0
        self.problem: str | None = None
        """Why the last attempt failed, if it did."""

    async def run(self) -> None:
        """Deliver until cancelled."""
        raised = self._store.outbox_event(self._target.name)
        while True:
            raised.clear()
            waiting = await self._waiting()
            now = self._clock.now()
            if due := [each for each in waiting if _wait_s(each, now) <= 0]:
                if pause_s := await _with_grace(asyncio.create_task(self._deliver(due))):
                    await self._clock.sleep(pause_s)
            else:
                wait_s = _wait_s(waiting[0], now) if waiting else POLL_S
                await self._clock.sleep(min(wait_s, POLL_S), until=raised)

    async def _waiting(self) -> list[outbox.Pending]:
        is_unreadable = False
        while True:
            try:
                waiting = await self._store.read(outbox.first_for, self._target.name, ROUND_ALERTS)
            except StoreError as error:
                is_unreadable = True
                self._set_problem(str(error))
                await self._clock.sleep(POLL_S)
            else:
                if is_unreadable:
                    self.problem = None
                return waiting

    async def _deliver(self, due: list[outbox.Pending]) -> float:
        """Attempt each in turn, until one fails. Returns how long to leave the target alone."""
        ends = time.monotonic() + ROUND_S
        async with asyncio.TaskGroup() as recording:
            for pending in due:
                outcome = await self._target.send(pending.id, pending.alert, self._clock.now())
                self._count(self._target.name, outcome.verdict)
                self._report(pending, outcome)
                recording.create_task(self._insist_on_recording(pending, outcome))
                if outcome.verdict is Verdict.RETRY:
                    self._failures += 1
                    return max(back_off_s(self._failures, MAX_PAUSE_S), outcome.retry_after_s)
                self._failures = 0
                if time.monotonic() >= ends:
                    break
        return 0

    async def _insist_on_recording(self, pending: outbox.Pending, outcome: Outcome) -> None:
        """To read the outbox again with a delivery unrecorded would be to repeat it."""
        while not await self._record(pending, outcome):
            await self._clock.sleep(back_off_s(1))

    async def _record(self, pending: outbox.Pending, outcome: Outcome) -> bool:
        state = _STATE_AFTER[outcome.verdict]
        now, delay_s = self._clock.now(), back_off_s(pending.attempts + 1)
        try:
            if outcome.retry_after_s:
                await self._store.write(outbox.hold, self._target.name, now, outcome.retry_after_s)
                delay_s = max(delay_s, outcome.retry_after_s)
            await self._store.write(
                outbox.note_attempt, pending.id, state, outcome.reason, now, delay_s
            )
        except StoreError:
            return False
        return True

    def _report(self, pending: outbox.Pending, outcome: Outcome) -> None:
        match outcome.verdict:
            case Verdict.DELIVERED:
                self._log.info("alert delivered", id=pending.id, attempts=pending.attempts + 1)
                self.problem = None
            case Verdict.REFUSED:
                self._log.error("alert refused", id=pending.id, reason=outcome.reason)
                self.problem = outcome.reason
            case Verdict.RETRY:
                self._set_problem(outcome.reason)

    def _set_problem(self, problem: str) -> None:
        if problem != self.problem:
            self._log.warning("cannot deliver alerts; will keep trying", reason=problem)
        self.problem = problem


_STATE_AFTER: dict[Verdict, outbox.State] = {
    Verdict.DELIVERED: "delivered",
    Verdict.RETRY: "pending",
    Verdict.REFUSED: "refused",
}


def _wait_s(pending: outbox.Pending, now: float) -> float:
    clock_was_set_back = now < pending.attempted_at
    return 0 if clock_was_set_back else pending.due_at - now


async def _with_grace(attempt: asyncio.Task[float]) -> float:
    try:
        return await asyncio.shield(attempt)
    except asyncio.CancelledError:
        with suppress(TimeoutError):
            await asyncio.wait_for(attempt, STOP_GRACE_S)
        raise
