"""Which alerts a stored crash raises. Pure: the store calls it inside the transaction."""

from collections.abc import Sequence

from oopswatch.alerts.settings import WebhookSettings
from oopswatch.kernel import SEVERITIES
from oopswatch.store import Alert, Bug, Sighting


def alerts_for(webhooks: Sequence[WebhookSettings], sighting: Sighting, *_: object) -> list[Alert]:
    """A `bug.new` for each webhook that this crash gives its first reason to hear of the bug.

    That is the bug's first crash or, for a bug known only from milder ones, its first severe one.
    """
    targets = [
        webhook.name
        for webhook in webhooks
        if _concerns(webhook, sighting.bug) and not _concerns(webhook, sighting.before)
    ]
    if not targets:
        return []
    content = {"bug": sighting.bug.to_dict(), "crash": sighting.crash.to_dict()}
    return [Alert(target, "bug.new", content) for target in targets]


def _concerns(webhook: WebhookSettings, bug: Bug | None) -> bool:
    if bug is None or bug.state == "muted":
        return False
    return SEVERITIES.index(bug.severity) >= SEVERITIES.index(webhook.min_severity)
