"""PagerDuty's Events API v2."""

from typing import Any

from oopswatch.alerts.message import Message
from oopswatch.alerts.text import shorten

MAX_ENTRIES_BYTES = 450_000
"""An event can have 512 KB in all."""


def payload(message: Message, routing_key: str) -> dict[str, Any]:
    """The body of the request."""
    details = {
        **{name.lower(): value for name, value in message.facts.items()},
        "explanation": message.explanation,
        "frames": "\n".join(message.frames),
        "doubts": "\n".join(message.doubts),
        "alerts": "\n".join(shorten(message.entries, MAX_ENTRIES_BYTES)),
    }
    return {
        "routing_key": routing_key,
        "event_action": "trigger",
        "dedup_key": message.key,
        "client": "oopswatch",
        "links": [{"href": message.url, "text": "Open in oopswatch"}] if message.url else [],
        "payload": {
            "summary": message.heading,
            "source": message.facts.get("Console", "oopswatch"),
            "severity": message.urgency,
            "class": message.event,
            "custom_details": {name: value for name, value in details.items() if value},
        },
    }
