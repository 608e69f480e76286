"""Which alerts a stored crash raises. The store asks inside the crash's transaction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from oopswatch.alerts.rules import any_matches
from oopswatch.alerts.settings import AlertSettings, Event, TargetSettings
from oopswatch.kernel import Crash
from oopswatch.store import Alert, Bug, CommitResult, History, MatchFields


@dataclass(frozen=True, slots=True)
class Policy:
    """Gives each target at most one alert for a crash: the most important that it asked for."""

    targets: Sequence[TargetSettings]
    settings: AlertSettings

    def __call__(self, result: CommitResult, history: History) -> Iterator[Alert]:
        """The alerts for the outbox."""
        history.meet({target.name: target.kind for target in self.targets})
        for target in self.targets:
            is_muted = history.is_muted and target.obeys_mutes
            has_ticket = target.files_tickets and history.has_alerted(target.name)
            if not is_muted and not has_ticket and self._admits(target, history.fields):
                yield from self._alert(target, result, history)

    def left_dead(self, content: Mapping[str, Any], action: str) -> list[Alert]:
        """The alerts for a machine that stays down, since `action` is in its cool-down.

        They are about the machine, so no mute of the bug stops them.
        """
        fields = MatchFields.of(Crash.from_dict(content["crash"]))
        return [
            Alert(target.name, "machine.dead", {**content, "action": action}, target.rate_limit)
            for target in self.targets
            if "machine.dead" in target.events and not target.files_tickets
            if self._admits(target, fields)
        ]

    def _admits(self, target: TargetSettings, crash: MatchFields) -> bool:
        return target.admits(crash) and not any_matches(self.settings.ignore, crash.title)

    def _alert(
        self, target: TargetSettings, result: CommitResult, history: History
    ) -> Iterator[Alert]:
        told = history.told(target.name)
        events = self._events(target, result, history)
        if event := next((each for each in events if each in target.events), None):
            content = crash_content(result.bug, result.crash, result.crash.machine)
            if event == "bug.spreading":
                content["spread"] = self._spread(history)
            yield Alert(target.name, event, content, target.rate_limit)
        elif "bug.reminder" in target.events and result.counted and result.bug.state != "resolved":
            last_sent = max((each.time for each in told.values()), default=history.now)
            history.remind(target.name, last_sent + target.remind_every_s)
        is_first_panic = result.crash.panicked and "bug.escalated" not in told
        if is_first_panic and (
            event or (result.before is None and "bug.escalated" in target.events)
        ):
            history.imply(target.name, "bug.escalated")

    def _events(
        self, target: TargetSettings, result: CommitResult, history: History
    ) -> Iterator[Event]:
        """Every event that the crash is to this target, the most important first."""
        crash, told = result.crash, history.told(target.name)
        since_resolved = {event for event, last in told.items() if last.since_resolved}
        # Noted first, because a more important event announces the fault just as well.
        begins = crash.per_machine and history.note_fault(target.name, self.settings.fault_quiet_s)
        if result.returned and "bug.returned" not in since_resolved:
            yield "bug.returned"
        if result.bug.state != "resolved":
            may_escalate = (
                crash.panicked
                and result.before
                and not (result.before.panicked and "bug.escalated" in told)
            )
            if may_escalate or not told:
                known = [
                    each for each in history.known_to(target.name) if self._admits(target, each)
                ]
                if not told and not known:
                    yield "bug.new"
                if may_escalate and not any(each.panicked for each in known):
                    yield "bug.escalated"
            if "bug.spreading" not in since_resolved and self._is_spreading(result, history):
                yield "bug.spreading"
        if begins:
            yield "machine.fault"
        if result.first_panic:
            yield "machine.panicked"
        if result.counted:
            yield "crash"

    def _is_spreading(self, result: CommitResult, history: History) -> bool:
        enough = self.settings.spreading_consoles
        return result.bug.consoles >= enough and self._spread(history)["consoles"] >= enough

    def _spread(self, history: History) -> dict[str, float]:
        window_s = self.settings.spreading_window_s
        return {"consoles": history.consoles_within(window_s), "window_s": window_s}


def crash_content(bug: Bug, crash: Crash | None, machine: str | None) -> dict[str, Any]:
    """The JSON fields of any alert about a bug."""
    return {"bug": bug.to_dict(), "crash": crash and crash.to_dict(), "machine": machine}
