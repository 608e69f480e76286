"""Discord's webhooks, as one embed."""

import json
import re
from typing import Any
from urllib.parse import quote, urlsplit

from oopswatch.alerts.answers import Answer
from oopswatch.alerts.message import Request, Urgency
from oopswatch.alerts.text import clip, clip_together, shorten

URLS = r"(\w+\.)?discord(app)?\.com/api/(v\d+/)?webhooks/.*"

QUERY = (("wait", "true"),)
"""Without it, Discord answers 204 before it knows whether the message was saved."""

# Together they stay under the 6,000 characters of an embed, and the 4,096 of its description.
MAX_TITLE = 256
MAX_FACTS = 1_400
MAX_FACT = 1_024
MAX_EXPLANATION = 800
MAX_DOUBTS = 700
MAX_FRAMES = 1_400
MAX_LINKS = 1_100
DIGEST_BYTES = 3_700

_COLOURS: dict[Urgency, int] = {
    "info": 0x3B82F6,
    "warning": 0xF59E0B,
    "error": 0xEF4444,
    "critical": 0x991B1B,
}
_MARKUP = re.compile(r"[\\*~|<>\[\]#]|^-|(?<![^\W_])_|_(?![^\W_])", re.MULTILINE)
"""An underscore between two letters, as in most function names, means nothing to Discord."""


def payload(request: Request) -> dict[str, Any]:
    """The body of the request."""
    message = request.message()
    links = [f"[{caption}]({_target(url)})" for caption, url in message.links.items()]
    paragraphs = (
        clip(message.explanation, MAX_EXPLANATION, _escape),
        _code(clip("\n".join(message.frames), MAX_FRAMES)),
        clip("\n".join(message.doubts), MAX_DOUBTS, _escape),
        _code("\n".join(shorten(message.entries, DIGEST_BYTES))),
        clip("\n".join(links), MAX_LINKS),
    )
    values = clip_together(list(message.facts.values()), MAX_FACTS, _escape)
    embed = {
        "title": clip(message.heading, MAX_TITLE, _escape),
        "description": "\n".join(filter(None, paragraphs)),
        "color": _COLOURS[message.urgency],
        "fields": [
            {"name": name, "value": clip(value, MAX_FACT), "inline": True}
            for name, value in zip(message.facts, values, strict=True)
        ],
    }
    # Discord refuses the whole message if the host of its `url` has no dot.
    if message.url and "." in (urlsplit(message.url).hostname or ""):
        embed["url"] = message.url
    return {"embeds": [embed], "allowed_mentions": {"parse": []}}


def correct_answer(answer: Answer) -> Answer:
    """Discord may say how long to wait only in the body."""
    try:
        asked = answer.retry_after or str(json.loads(answer.text)["retry_after"])
    except (ValueError, LookupError, TypeError):
        return answer
    return answer._replace(retry_after=asked)


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _target(url: str) -> str:
    """The URL without the characters that would end a Markdown link."""
    return quote(url, safe="%/:?#[]@!$&'*+,;=")


def _code(text: str) -> str:
    return text and f"```\n{text}\n```"
