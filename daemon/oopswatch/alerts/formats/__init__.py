"""Payload formats. Each is a file in this folder and a row in FORMATS."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit

from oopswatch.alerts.answers import Answer
from oopswatch.alerts.formats import alertmanager, discord, google_chat, pagerduty, slack, teams
from oopswatch.alerts.message import Request


@dataclass(frozen=True, slots=True)
class Format:
    """What one service is sent, and how it differs from any other webhook."""

    name: str
    payload: Callable[[Request], object]
    urls: str | None = None
    """A pattern for the host and path of the URLs that choose it."""
    digest_bytes: int | None = None
    """The room for a digest's lines in one message. With None, a digest is never split."""
    query: tuple[tuple[str, str], ...] = ()
    """Added to the URL, unless that has them."""
    correct_answer: Callable[[Answer], Answer] | None = None
    """For a service that gives its real status or Retry-After in the body."""
    resolves: bool = False
    """Whether it is sent `source.up`, to close what `source.down` opened."""
    expires: bool = False
    """Whether it ends an alert that is not sent again."""
    groups: bool = False
    """Whether it groups alerts itself, and so needs no digests."""

    def body(self, request: Request) -> bytes:
        """The payload as JSON. A file name's stray bytes are written as JSON escapes."""
        text = json.dumps(self.payload(request), ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace")


_ROWS = (
    Format("json", Request.record),
    Format("slack", slack.payload, slack.URLS, slack.DIGEST_BYTES),
    Format(
        "discord",
        discord.payload,
        discord.URLS,
        discord.DIGEST_BYTES,
        query=discord.QUERY,
        correct_answer=discord.correct_answer,
    ),
    Format(
        "teams", teams.payload, teams.URLS, teams.DIGEST_BYTES, correct_answer=teams.correct_answer
    ),
    Format("google-chat", google_chat.payload, google_chat.URLS, google_chat.DIGEST_BYTES),
    Format("pagerduty", pagerduty.payload, pagerduty.URLS, resolves=True),
    Format(
        "alertmanager",
        alertmanager.payload,
        alertmanager.URLS,
        resolves=True,
        expires=True,
        groups=True,
    ),
    Format("template", Request.record),  # The record is what the user's template is given.
)
FORMATS = {row.name: row for row in _ROWS}


def format_for(url: str) -> Format:
    """The first format that a service at this address takes; for an unknown one, `json`."""
    parts = urlsplit(url)
    address = f"{parts.hostname}{parts.path}".rstrip("/")
    chosen = (row for row in _ROWS if row.urls and re.fullmatch(row.urls, address))
    return next(chosen, FORMATS["json"])
