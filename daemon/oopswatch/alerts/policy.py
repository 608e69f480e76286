"""Which alerts a stored crash raises. The store asks inside the crash's transaction."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from oopswatch.alerts.rules import any_matches
from oopswatch.alerts.settings import AlertSettings, Event, WebhookSettings
from oopswatch.store import Alert, CommitResult, History, MatchFields


@dataclass(frozen=True, slots=True)
class Policy:
    """Gives each webhook at most one alert for a result: the weightiest that it asked for."""

    webhooks: Sequence[WebhookSettings]
    settings: AlertSettings

    def __call__(self, result: CommitResult, history: History) -> list[Alert]:
        """The alerts for the outbox."""
        if history.is_muted:
            return []
        alerts = []
        for webhook in self.webhooks:
            if not self._concerns(webhook, history.traits):
                continue
            told = history.told(webhook.name)
            events = self._events(webhook, result, history, told)
            if event := next((each for each in events if each in webhook.events), None):
                content = self._content(event, result, history)
                alerts.append(Alert(webhook.name, event, content, webhook.pace))
            elif "bug.reminder" in webhook.events and _is_open_repeat(result):
                last_told = max(told.values(), default=history.now)
                history.remind(webhook.name, last_told + webhook.remind_every_s)
        return alerts

    def _concerns(self, webhook: WebhookSettings, crash: MatchFields) -> bool:
        return webhook.admit(crash) and not any_matches(self.settings.ignore, crash.title)

    def _events(
        self,
        webhook: WebhookSettings,
        result: CommitResult,
        history: History,
        told: Mapping[str, float],
    ) -> Iterator[Event]:
        """All that the result is to this webhook, the weightiest first."""
        if result.returned and not told.keys() & {"bug.new", "bug.returned"}:
            yield "bug.returned"
        if result.bug.state == "open":
            yield from self._firsts(webhook, result, history, told)
            if "bug.spreading" not in told and self._is_spreading(result, history):
                yield "bug.spreading"
        if result.first_panic:
            yield "machine.panicked"
        if result.counted:
            yield "crash"

    def _firsts(
        self,
        webhook: WebhookSettings,
        result: CommitResult,
        history: History,
        told: Mapping[str, float],
    ) -> Iterator[Event]:
        """Judged by the crashes that pass its rules, so those that do not can hide nothing."""
        may_escalate = result.crash.panicked and result.before and "bug.escalated" not in told
        if (told and not may_escalate) or not history.has_new_traits:
            return
        concerns = partial(self._concerns, webhook)
        if not told and not any(map(concerns, history.earlier_traits())):
            yield "bug.new"
        if may_escalate and not any(t.panicked and concerns(t) for t in history.earlier_traits()):
            yield "bug.escalated"

    def _is_spreading(self, result: CommitResult, history: History) -> bool:
        enough, window_s = self.settings.spreading_consoles, self.settings.spreading_window_s
        return result.bug.consoles >= enough and history.consoles_within(window_s) >= enough

    def _content(self, event: Event, result: CommitResult, history: History) -> dict[str, Any]:
        content = {"bug": result.bug.to_dict(), "crash": result.crash.to_dict()}
        if event == "bug.spreading":
            window_s = self.settings.spreading_window_s
            content["spread"] = {
                "consoles": history.consoles_within(window_s),
                "window_s": window_s,
            }
        return content


def _is_open_repeat(result: CommitResult) -> bool:
    return result.counted and result.bug.state == "open"
