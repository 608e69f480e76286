"""Microsoft Teams workflows, as an Adaptive Card."""

import re
from collections.abc import Iterator
from typing import Any

from oopswatch.alerts.answers import Answer
from oopswatch.alerts.message import Message, Request, Urgency
from oopswatch.alerts.text import clip, shorten, without_tags

URLS = r"[^/]+\.(logic\.azure|api\.powerplatform|webhook\.office)\.com/.*"

DIGEST_BYTES = 16_000
"""A workflow takes about 28 kB in all, and an Office connector about 21 kB."""

MAX_LINE = 350
MAX_PARAGRAPH = 1_000

_COLOURS: dict[Urgency, str] = {
    "info": "Accent",
    "warning": "Warning",
    "error": "Attention",
    "critical": "Attention",
}


def payload(request: Request) -> dict[str, Any]:
    """The body of the request."""
    message = request.message()
    card = {
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": {"width": "Full"},
        "body": list(_body(message)),
        "actions": [
            {"type": "Action.OpenUrl", "title": caption, "url": url}
            for caption, url in message.links.items()
        ],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def correct_answer(answer: Answer) -> Answer:
    """An Office connector answers 200 to everything, and names an error's status in the body."""
    error = re.search(r"returned HTTP error ([45]\d\d)\b", answer.text)
    return answer._replace(status=int(error[1])) if error else answer


def _body(message: Message) -> Iterator[dict[str, Any]]:
    colour = _COLOURS[message.urgency]
    yield _block(_run(message.heading, size="Medium", weight="Bolder", color=colour))
    if message.explanation:
        yield _block(_run(message.explanation, MAX_PARAGRAPH))
    for at, (name, value) in enumerate(message.facts.items()):
        yield _block(
            _run(f"{name}: ", weight="Bolder"), _run(value, MAX_PARAGRAPH), is_close=at > 0
        )
    for at, frame in enumerate(message.frames):
        yield _block(_run(frame, fontType="Monospace"), is_close=at > 0)
    for doubt in message.doubts:
        yield _block(_run(doubt, italic=True))
    if entries := shorten([without_tags(entry) for entry in message.entries], DIGEST_BYTES):
        yield _block(_run("\n".join(entries), DIGEST_BYTES, fontType="Monospace"))


def _block(*runs: dict[str, Any], is_close: bool = False) -> dict[str, Any]:
    """Unlike a TextBlock or a FactSet, rich text is not read as Markdown."""
    spacing = "None" if is_close else "Default"
    return {"type": "RichTextBlock", "spacing": spacing, "inlines": list(runs)}


def _run(text: str, limit: int = MAX_LINE, **style: object) -> dict[str, Any]:
    return {"type": "TextRun", "text": clip(text, limit, without_tags), **style}
