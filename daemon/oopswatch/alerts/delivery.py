"""Emptying one target's share of the outbox. Every kind of target is served the same way."""

import asyncio
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from pathlib import Path

import structlog
from msgspec import to_builtins

from oopswatch.alerts.actions import ActionGate
from oopswatch.alerts.metrics import AlertMetrics
from oopswatch.alerts.outcome import AttemptResult, Outcome
from oopswatch.alerts.settings import ActionSettings, TargetSettings
from oopswatch.alerts.targets import Target, attempt, open_target
from oopswatch.fixes import likely_fix
from oopswatch.kernel import Crash
from oopswatch.runtime.backoff import backoff_s
from oopswatch.runtime.health import Problem
from oopswatch.store import Store, outbox, targets

POLL_S = 5.0
"""The longest sleep. A commit ends it at once; this notices other processes and clock jumps."""

RECHECK_S = 0.1
"""While an action waits for its console."""

FIRST_DELAY_S = 1.0

MAX_DELAY_S = 300.0
"""Between attempts at one alert. None is given up, so one can be this late after an outage."""

MAX_PAUSE_S = 10.0
"""Between attempts at a failing target. It is short, as the fault may lie with one alert alone."""

BATCH = 16
"""Alerts read at once. The next is sent while the last is recorded, so a kill can repeat these."""

STOP_GRACE_S = 1.5
"""How long an attempt that is under way may go on at shutdown, to avoid sending it again."""

_STATE_AFTER: dict[AttemptResult, outbox.State] = {
    AttemptResult.DELIVERED: "delivered",
    AttemptResult.RETRY: "pending",
    AttemptResult.REFUSED: "refused",
    AttemptResult.UNKNOWN: "unknown",
    AttemptResult.SKIPPED: "skipped",
}

log = structlog.get_logger()


class DeliveryWorker:
    """Delivers one target's alerts: each at least once, or an action or ticket at most once."""

    def __init__(
        self,
        settings: TargetSettings,
        store: Store,
        metrics: AlertMetrics,
        gate: ActionGate | None,
        tree: Path | None,
    ) -> None:
        self._name, self._settings, self._gate, self._tree = settings.name, settings, gate, tree
        self._store, self._metrics, self._clock = store, metrics, store.clock
        self._max_running = settings.max_running if isinstance(settings, ActionSettings) else 1
        self._slots = asyncio.Semaphore(self._max_running)
        self._wake = store.outbox_event(self._name)
        self._unrecorded: dict[str, asyncio.Task[None]] = {}
        self._failures_in_a_row = self._pauses = 0
        fields: dict[str, object] = {settings.kind: self._name}
        self._log = log.bind(**fields)
        self._problem = Problem(
            store.health,
            f"{settings.kind} {self._name}",
            failed="cannot deliver alerts",
            recovered="alerts are delivered again",
            **fields,
        )

    async def run(self) -> None:
        """Deliver until cancelled."""
        async with (
            aclosing(open_target(self._settings, self._clock)) as target,
            asyncio.TaskGroup() as group,
        ):
            try:
                while True:
                    await self._start_due(target, group)
            except asyncio.CancelledError:
                if self._unrecorded:
                    grace_s = STOP_GRACE_S + self._settings.stop_wait_s
                    await asyncio.wait(self._unrecorded.values(), timeout=grace_s)
                raise
            finally:
                self._problem.discard()

    async def _start_due(self, target: Target, group: asyncio.TaskGroup) -> None:
        """Start an attempt at each alert that is due, or wait for one to be."""
        self._wake.clear()
        # Taken before the read, whose rows may be out of date by the time that it returns.
        under_way, pauses = set(self._unrecorded), self._pauses
        limit = BATCH + self._max_running + (len(self._gate.waiting) if self._gate else 0)
        due, wait_s = await self._store.retrying(
            lambda: targets.due(self._store, self._name, limit, self._clock.now())
        )
        due = [pending for pending in due if pending.id not in under_way]
        if self._gate:
            wait_s, due = min(wait_s, RECHECK_S) if due else wait_s, self._gate.ready(due)
        if not due:
            await self._clock.sleep(min(wait_s, POLL_S), until=self._wake)
        for pending in due:
            await self._slots.acquire()
            if self._pauses != pauses:
                self._slots.release()
                return
            self._unrecorded[pending.id] = group.create_task(self._deliver(target, pending))

    async def _deliver(self, target: Target, pending: outbox.Pending) -> None:
        """Make and record one attempt. It is given a slot, and frees it."""
        outcome = await self._obstacle(pending)
        outcome = outcome or await attempt(target, await self._with_fix(pending), self._clock.now())
        self._report(pending, outcome)
        if outcome.verdict is AttemptResult.RETRY:
            self._failures_in_a_row += 1
            await self._record(pending, outcome)  # It pauses the target, so the next must wait.
            self._pauses += 1
            self._slots.release()
        else:
            self._failures_in_a_row = 0
            self._slots.release()
            await self._record(pending, outcome)
        del self._unrecorded[pending.id]
        self._wake.set()

    async def _with_fix(self, pending: outbox.Pending) -> outbox.Pending:
        alert = pending.alert
        if self._tree and alert.event == "bug.new" and alert.content["crash"]:
            fix = await likely_fix(self._tree, Crash.from_dict(alert.content["crash"]))
            alert = replace(alert, content={**alert.content, "likely_fix": to_builtins(fix)})
        return replace(pending, alert=alert)

    async def _obstacle(self, pending: outbox.Pending) -> Outcome | None:
        """Why an action or a ticket may not be attempted. If it may, its start is on the disk."""
        if self._gate:
            return await self._gate.obstacle(pending)
        if self._settings.files_tickets:
            if pending.started:
                return Outcome(AttemptResult.UNKNOWN, "the daemon stopped before the answer came")
            await self._store.retrying(partial(outbox.note_start, self._store, pending.id))
        return None

    async def _record(self, pending: outbox.Pending, outcome: Outcome) -> None:
        delay_s = pause_s = 0.0
        if outcome.verdict is AttemptResult.RETRY:
            delay_s = backoff_s(pending.attempts + 1, FIRST_DELAY_S, MAX_DELAY_S)
            pause_s = backoff_s(self._failures_in_a_row, FIRST_DELAY_S, MAX_PAUSE_S)
            pause_s = max(pause_s, outcome.retry_after_s)
        state = _STATE_AFTER[outcome.verdict]
        made = targets.Attempt(
            state, outcome.reason, outcome.output, outcome.link, delay_s, pause_s
        )
        await self._store.retrying(
            partial(targets.record, self._store, pending, made, self._clock.now())
        )

    def _report(self, pending: outbox.Pending, outcome: Outcome) -> None:
        self._metrics.count(self._name, outcome.verdict)
        match outcome.verdict:
            case AttemptResult.DELIVERED:
                self._log.info("alert delivered", id=pending.id, attempts=pending.attempts + 1)
                self._problem.clear()
            case AttemptResult.REFUSED | AttemptResult.UNKNOWN:
                self._log.error(f"alert {outcome.verdict}", id=pending.id, reason=outcome.reason)
                self._problem.set(outcome.reason)
            case AttemptResult.RETRY:
                self._problem.set(outcome.reason)
            case AttemptResult.SKIPPED:
                self._log.warning("action skipped", id=pending.id, reason=outcome.reason)
