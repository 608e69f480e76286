"""Slack's incoming webhooks, in Block Kit."""

import html
from collections.abc import Iterator, Sequence
from typing import Any

from oopswatch.alerts.message import Message, Request
from oopswatch.alerts.text import clip, clip_together, json_size, shorten

URLS = r"hooks\.slack(-gov)?\.com/services/.*|(\w+\.)?discord(app)?\.com/api/.*webhooks/.*/slack"
"""Discord also takes Slack's format, at a URL that ends in /slack."""

MAX_HEADER = 150
MAX_SECTION = 3_000
MAX_FIELDS_IN_A_SECTION = 10

# Slack refuses blocks of about 13,000 characters in all. With these, a message stays under 11,000.
MAX_EXPLANATION = 1_000
MAX_FACTS = 2_000
MAX_FRAMES = 2_000
MAX_DOUBTS = 1_200
DIGEST_BYTES = 9_000


def payload(request: Request) -> dict[str, Any]:
    """The body of the request. `text` is what a notification shows."""
    message = request.message()
    console = message.facts.get("Console", message.title)
    text = message.heading + ("" if console == message.title else f" on {console}")
    return {"text": _escape(text), "mrkdwn": False, "blocks": list(_blocks(message))}


def _blocks(message: Message) -> Iterator[dict[str, Any]]:
    yield {"type": "header", "text": _plain(clip(message.heading, MAX_HEADER, _escape))}
    if message.explanation:
        yield _section(_plain(clip(message.explanation, MAX_EXPLANATION, _escape)))
    facts = [f"{name}: {value}" for name, value in message.facts.items()]
    fields = list(map(_plain, clip_together(facts, MAX_FACTS, _escape)))
    for start in range(0, len(fields), MAX_FIELDS_IN_A_SECTION):
        yield {"type": "section", "fields": fields[start : start + MAX_FIELDS_IN_A_SECTION]}
    if message.frames:
        frames = clip("\n".join(message.frames), MAX_FRAMES, _escape)
        yield _section(_marked_up(f"```{frames}```"))
    for doubt in clip_together(message.doubts, MAX_DOUBTS, _escape):
        yield {"type": "context", "elements": [_plain(doubt)]}
    entries = shorten([_escape(entry) for entry in message.entries], DIGEST_BYTES)
    yield from (_section(_plain(text)) for text in _in_sections(entries))
    if links := [f"<{_escape(url)}|{caption}>" for caption, url in message.links.items()]:
        yield _section(_marked_up("  ".join(links)))


def _in_sections(lines: Sequence[str]) -> list[str]:
    sections: list[str] = []
    for line in lines:
        if sections and json_size(joined := f"{sections[-1]}\n{line}") <= MAX_SECTION:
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
