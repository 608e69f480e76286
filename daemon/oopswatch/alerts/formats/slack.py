"""Slack's incoming webhooks, in Block Kit."""

import html
from collections.abc import Iterator, Sequence
from typing import Any

from oopswatch.alerts.message import Message
from oopswatch.alerts.text import clip, shorten, size

MAX_HEADER = 150
MAX_SECTION = 3_000
MAX_FIELD = 2_000
MAX_ENTRIES_BYTES = 36_000
"""Slack cuts a message at 40,000 characters. This many fill far fewer than its 50 blocks."""


def payload(message: Message) -> dict[str, Any]:
    """The body of the request. `text` is what a notification shows."""
    console = message.facts.get("Console", message.title)
    text = message.heading + ("" if console == message.title else f" on {console}")
    return {"text": _escape(text), "mrkdwn": False, "blocks": list(_blocks(message))}


def _blocks(message: Message) -> Iterator[dict[str, Any]]:
    yield {"type": "header", "text": _plain(clip(message.heading, MAX_HEADER, _escape))}
    if message.explanation:
        yield _section(_plain(clip(message.explanation, MAX_SECTION, _escape)))
    facts = (clip(f"{name}: {value}", MAX_FIELD, _escape) for name, value in message.facts.items())
    yield {"type": "section", "fields": [_plain(fact) for fact in facts]}
    if message.frames:
        frames = clip("\n".join(message.frames), MAX_SECTION - len("``````"), _escape)
        yield _section(_marked_up(f"```{frames}```"))
    for doubt in message.doubts:
        yield {"type": "context", "elements": [_plain(_escape(doubt))]}
    entries = shorten([_escape(entry) for entry in message.entries], MAX_ENTRIES_BYTES)
    yield from (_section(_plain(text)) for text in _in_sections(entries))
    if message.url:
        yield _section(_marked_up(f"<{_escape(message.url)}|Open in oopswatch>"))


def _in_sections(lines: Sequence[str]) -> list[str]:
    sections: list[str] = []
    for line in lines:
        if sections and size(joined := f"{sections[-1]}\n{line}") <= MAX_SECTION:
            sections[-1] = joined
        else:
            sections.append(line)
    return sections


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _section(text: dict[str, Any]) -> dict[str, Any]:
    return {"type": "section", "text": text}


def _plain(text: str) -> dict[str, Any]:
    """Slack's markup has no escape for `_` or `*`, so console text is never put in it bare."""
    return {"type": "plain_text", "text": text, "emoji": False}


def _marked_up(text: str) -> dict[str, Any]:
    return {"type": "mrkdwn", "text": text, "verbatim": True}
