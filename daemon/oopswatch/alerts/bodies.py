"""An alert as the body that one webhook takes."""

import json

from oopswatch.alerts.formats import (
    alertmanager,
    default,
    discord,
    google_chat,
    pagerduty,
    slack,
    teams,
)
from oopswatch.alerts.message import compose
from oopswatch.alerts.settings import WebhookSettings
from oopswatch.store import Alert

_CHATS = {
    "slack": slack.payload,
    "discord": discord.payload,
    "teams": teams.payload,
    "google-chat": google_chat.payload,
}


def body_for(webhook: WebhookSettings, alert_id: str, alert: Alert, now: float) -> bytes:
    """The body of one attempt. A user's template may raise TemplateError."""
    own = default.payload(alert_id, alert)
    if webhook.chosen_format == "json":
        return json.dumps(own).encode()  # In ASCII, which can also spell a file name's stray bytes.
    message = compose(alert_id, alert)
    if webhook.template:
        return webhook.template.render(own, message, is_json="json" in webhook.content_type)
    if webhook.routing_key:
        return _utf8(pagerduty.payload(message, webhook.routing_key.get_secret_value()))
    if webhook.chosen_format == "alertmanager":
        return _utf8(alertmanager.payload(message, alert.content, now))
    return _utf8(_CHATS[webhook.chosen_format](message))


def _utf8(payload: object) -> bytes:
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()
