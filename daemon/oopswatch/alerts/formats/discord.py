"""Discord's webhooks, as one embed."""

import re
from typing import Any

from oopswatch.alerts.message import Message, Urgency
from oopswatch.alerts.text import clip, shorten

QUERY = {"wait": "true"}
"""Without it, Discord answers 204 before it knows whether the message was saved."""

# Together they stay under the 6,000 characters of an embed, and the 4,096 of its description.
MAX_TITLE = 256
MAX_FIELD = 230
MAX_EXPLANATION = 900
MAX_DOUBTS = 1_000
MAX_CODE = 2_100
MAX_ENTRIES_BYTES = 3_900

_COLOURS: dict[Urgency, int] = {
    "info": 0x3B82F6,
    "warning": 0xF59E0B,
    "error": 0xEF4444,
    "critical": 0x991B1B,
}
_MARKUP = re.compile(r"[\\*~|<>\[\]#]|^-|(?<![^\W_])_|_(?![^\W_])", re.MULTILINE)
"""An underscore between two letters, as in most function names, means nothing to Discord."""


def payload(message: Message) -> dict[str, Any]:
    """The body of the request."""
    paragraphs = (
        clip(message.explanation, MAX_EXPLANATION, _escape),
        _code(clip("\n".join(message.frames), MAX_CODE)),
        clip("\n".join(message.doubts), MAX_DOUBTS, _escape),
        _code("\n".join(shorten(message.entries, MAX_ENTRIES_BYTES))),
    )
    embed = {
        "title": clip(message.heading, MAX_TITLE, _escape),
        "description": "\n".join(filter(None, paragraphs)),
        "color": _COLOURS[message.urgency],
        "fields": [
            {"name": name, "value": clip(value, MAX_FIELD, _escape), "inline": True}
            for name, value in message.facts.items()
        ],
    }
    link = {"url": message.url} if message.url else {}
    return {"embeds": [embed | link], "allowed_mentions": {"parse": []}}


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _code(text: str) -> str:
    return text and f"```\n{text}\n```"
