"""Which alerts a stored crash raises. The store asks inside the crash's transaction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from oopswatch.alerts.rules import any_matches
from oopswatch.alerts.settings import AlertSettings, Event, TargetSettings
from oopswatch.kernel import Crash
from oopswatch.store import Bug, CommitResult
from oopswatch.store.alerting.history import History, MatchFields
from oopswatch.store.alerting.outbox import Alert


@dataclass(frozen=True, slots=True)
class Policy:
    """Gives each target at most one alert for a crash: the most important that it asked for."""

    targets: Sequence[TargetSettings]
    settings: AlertSettings

    def __call__(self, result: CommitResult, history: History) -> list[Alert]:
        """The alerts for the outbox."""
        if history.is_muted:
            return []
        targets = (each for each in self.targets if self._admits(each, history.fields))
        return list(filter(None, (self._alert(target, result, history) for target in targets)))

    def _admits(self, target: TargetSettings, crash: MatchFields) -> bool:
        return target.admits(crash) and not any_matches(self.settings.ignore, crash.title)

    def _alert(
        self, target: TargetSettings, result: CommitResult, history: History
    ) -> Alert | None:
        if target.files_tickets and history.was_ever_sent_to(target.name):
            return None
        sent = history.sent_to(target.name)
        events = self._events(target, result, history, sent)
        if event := next((each for each in events if each in target.events), None):
            content = crash_content(result.bug, result.crash, result.machine)
            if event == "bug.spreading":
                content["spread"] = self._spread(history)
            return Alert(target.name, event, content, target.rate_limit)
        if "bug.reminder" in target.events and result.counted and result.bug.state == "open":
            last_sent = max(sent.values(), default=history.now)
            history.remind(target.name, last_sent + target.remind_every_s)
        return None

    def _events(
        self,
        target: TargetSettings,
        result: CommitResult,
        history: History,
        sent: Mapping[str, float],
    ) -> Iterator[Event]:
        """Every event that the crash is to this target, the most important first."""
        # Recorded first, because a more important event announces the machine just as well.
        is_new_machine = result.crash.per_machine and history.add_machine(
            target.name, result.machine
        )
        if result.returned and not sent.keys() & {"bug.new", "bug.returned"}:
            yield "bug.returned"
        if result.bug.state == "open":
            yield from self._first_times(target, result, history, sent)
            if "bug.spreading" not in sent and self._is_spreading(result, history):
                yield "bug.spreading"
        if is_new_machine:
            yield "machine.fault"
        if result.first_panic:
            yield "machine.panicked"
        if result.counted:
            yield "crash"

    def _first_times(
        self,
        target: TargetSettings,
        result: CommitResult,
        history: History,
        sent: Mapping[str, float],
    ) -> Iterator[Event]:
        """A bug's first crash and first panic, among the crashes that pass the target's rules."""
        may_escalate = result.crash.panicked and result.before and "bug.escalated" not in sent
        if (sent and not may_escalate) or not history.has_new_fields:
            return
        earlier = list(filter(partial(self._admits, target), history.earlier_fields()))
        if not sent and not earlier:
            yield "bug.new"
        if may_escalate and not any(crash.panicked for crash in earlier):
            yield "bug.escalated"

    def _is_spreading(self, result: CommitResult, history: History) -> bool:
        enough = self.settings.spreading_consoles
        return result.bug.consoles >= enough and self._spread(history)["consoles"] >= enough

    def _spread(self, history: History) -> dict[str, float]:
        window_s = self.settings.spreading_window_s
        return {"consoles": history.consoles_within(window_s), "window_s": window_s}


def crash_content(bug: Bug, crash: Crash | None, machine: str | None) -> dict[str, Any]:
    """The JSON fields of any alert about a bug."""
    return {
        "bug": bug.to_dict(),
        "crash": crash and crash.to_dict(),
        "machine": machine,
    }
