"""When an action runs: once, in time, and only while the boot that crashed is still up."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from oopswatch.alerts.outcome import AttemptResult, Outcome
from oopswatch.alerts.policy import Policy
from oopswatch.alerts.settings import ActionSettings
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.runtime.clock import to_unix_s
from oopswatch.store import Pending, Store, actions

SETTLE_S = 1.0
"""How long an action waits at least, and how long a panicked machine's console must be quiet.
History comes in bursts, and the next may show that the machine has long been running again."""

PATIENCE_S = 10.0
"""How long it waits for that quiet. A console that many machines share never has any."""


class _Wait(NamedTuple):
    """An alert that is due. Times are monotonic."""

    since: float
    quiet_since: float
    bytes_read: int


class ActionGate:
    """Holds an action back until its console is read to the end, and then lets it run or not."""

    def __init__(
        self,
        settings: ActionSettings,
        store: Store,
        consoles: Callable[[], Iterable[ConsoleStatus]],
        policy: Callable[[], Policy],
    ) -> None:
        self._settings, self._store = settings, store
        self._consoles, self._policy = consoles, policy
        self.waiting: dict[str, _Wait] = {}

    def ready(self, due: Sequence[Pending]) -> list[Pending]:
        """Those of the alerts that are due which need wait no longer."""
        consoles = {each.name: each for each in self._consoles()} if due else {}
        is_starting = any(each.state == "starting" for each in consoles.values())
        clock, earlier, ready = self._store.clock, self.waiting, []
        now, self.waiting = clock.monotonic(), {}
        for pending in due:
            crash = pending.alert.content["crash"] or {}
            console = consoles.get(crash.get("source", ""))
            is_behind = console.behind or console.state == "starting" if console else is_starting
            bytes_read = console.bytes_read if console else 0
            wait = earlier.get(pending.id, _Wait(now, now, bytes_read))
            if is_behind or (crash.get("panicked") and bytes_read != wait.bytes_read):
                wait = _Wait(wait.since, now, bytes_read)
            self.waiting[pending.id] = wait
            is_settled = now - wait.quiet_since >= SETTLE_S or now - wait.since >= PATIENCE_S
            is_expired = clock.now() - _event_time(pending) > self._settings.expire_after_s
            if (is_settled and not is_behind) or is_expired:
                ready.append(pending)
        return ready

    async def obstacle(self, pending: Pending) -> Outcome | None:
        """Why the action may not run now. If it may, its start is on the disk on return."""
        if pending.started and not self._settings.retry:
            return Outcome(AttemptResult.REFUSED, "it was interrupted, and is not run again")
        reason = await self._store.retrying(partial(self._start, pending))
        return Outcome(AttemptResult.SKIPPED, reason) if reason else None

    async def _start(self, pending: Pending) -> str | None:
        settings, store, content = self._settings, self._store, pending.alert.content
        crash = content["crash"] or {}
        is_dead = crash.get("panicked") or crash.get("kind") == "console-silent"
        alerts = self._policy().left_dead(content, settings.name) if is_dead else None
        # The reboot itself has ended the boot, so it takes an action that asks for it by name.
        later_boots = int(crash.get("kind") == "unexpected-reboot" and bool(settings.kinds))
        terms = actions.Terms(
            _event_time(pending), settings.expire_after_s, settings.cooldown_s, later_boots, alerts
        )
        reason = await actions.start(store, pending, terms, store.clock.now())
        for alert in alerts or ():
            store.outbox_event(alert.target).set()
        return reason


def _event_time(pending: Pending) -> float:
    """When the alert was raised or, for a crash that was read late, when that happened."""
    crash = pending.alert.content["crash"]
    if not crash or pending.alert.event == "bug.reminder":
        return pending.raised_at
    readings = [to_unix_s(crash["time"], pending.raised_at)]
    if (crash["time"] or "").endswith("-00:00"):  # The log gave no zone: it is UTC, or our own.
        readings.append(readings[0] - time.localtime(pending.raised_at).tm_gmtoff)
    return min(pending.raised_at, min(readings, key=lambda at: abs(at - pending.raised_at)))
