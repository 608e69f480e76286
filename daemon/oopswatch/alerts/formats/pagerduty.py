"""PagerDuty's Events API v2."""

from typing import Any

from oopswatch.alerts.message import Request
from oopswatch.alerts.text import shorten

URLS = r"events\.(eu\.)?pagerduty\.com/v2/enqueue"

MAX_KEY_CHARS = 255

MAX_ENTRIES_BYTES = 450_000
"""An event can have 512 KB in all."""


def payload(request: Request) -> dict[str, Any]:
    """The body of the request. `source.up` resolves the incident that `source.down` opened."""
    message = request.message()
    incident = {"routing_key": request.routing_key, "dedup_key": message.key[:MAX_KEY_CHARS]}
    if message.event == "source.up":
        return incident | {"event_action": "resolve"}
    details = {
        **{name.lower(): value for name, value in message.facts.items()},
        "explanation": message.explanation,
        "frames": "\n".join(message.frames),
        "doubts": "\n".join(message.doubts),
        "alerts": "\n".join(shorten(message.entries, MAX_ENTRIES_BYTES)),
    }
    return {
        **incident,
        "event_action": "trigger",
        "client": "oopswatch",
        "links": [{"href": url, "text": caption} for caption, url in message.links.items()],
        "payload": {
            "summary": message.heading,
            "source": message.facts.get("Console", "oopswatch"),
            "severity": message.urgency,
            "class": message.event,
            "custom_details": {name: value for name, value in details.items() if value},
        },
    }
