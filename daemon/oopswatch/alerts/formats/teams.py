"""Microsoft Teams workflows, as an Adaptive Card."""

from collections.abc import Iterator
from typing import Any

from oopswatch.alerts.message import Message, Urgency
from oopswatch.alerts.text import shorten, without_tags

MAX_ENTRIES_BYTES = 24_000
"""Teams takes about 28 KB in all."""

_COLOURS: dict[Urgency, str] = {
    "info": "Accent",
    "warning": "Warning",
    "error": "Attention",
    "critical": "Attention",
}


def payload(message: Message) -> dict[str, Any]:
    """The body of the request."""
    link = {"type": "Action.OpenUrl", "title": "Open in oopswatch", "url": message.url}
    card = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": {"width": "Full"},
        "body": list(_body(message)),
        "actions": [link] if message.url else [],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _body(message: Message) -> Iterator[dict[str, Any]]:
    colour = _COLOURS[message.urgency]
    yield _block(_run(message.heading, size="Medium", weight="Bolder", color=colour))
    if message.explanation:
        yield _block(_run(message.explanation))
    for at, (name, value) in enumerate(message.facts.items()):
        yield _block(_run(f"{name}: ", weight="Bolder"), _run(value), is_close=at > 0)
    for at, frame in enumerate(message.frames):
        yield _block(_run(frame, fontType="Monospace"), is_close=at > 0)
    for doubt in message.doubts:
        yield _block(_run(doubt, italic=True))
    if entries := shorten([without_tags(entry) for entry in message.entries], MAX_ENTRIES_BYTES):
        yield _block(_run("\n".join(entries), fontType="Monospace"))


def _block(*runs: dict[str, Any], is_close: bool = False) -> dict[str, Any]:
    """Unlike a TextBlock or a FactSet, rich text is not read as Markdown."""
    spacing = "None" if is_close else "Default"
    return {"type": "RichTextBlock", "spacing": spacing, "inlines": list(runs)}


def _run(text: str, **style: object) -> dict[str, Any]:
    return {"type": "TextRun", "text": without_tags(text), **style}
