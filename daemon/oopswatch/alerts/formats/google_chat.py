"""Google Chat's incoming webhooks."""

from typing import Any

from oopswatch.alerts.message import Message
from oopswatch.alerts.text import shorten, without_tags

MAX_ENTRIES_BYTES = 30_000
"""A message can have 32,000 bytes in all."""


def payload(message: Message) -> dict[str, Any]:
    """The body of the request. Chat's markup has no escapes, so console text is set as code."""
    entries = shorten([without_tags(entry) for entry in message.entries], MAX_ENTRIES_BYTES)
    details = "\n\n".join(filter(None, [*message.paragraphs, "\n".join(entries)]))
    lines = (
        f"*{message.headline}:* `{without_tags(message.title)}`",
        f"```\n{without_tags(details)}\n```",
        message.url and f"<{message.url}|Open in oopswatch>",
    )
    return {"text": "\n".join(filter(None, lines))}
