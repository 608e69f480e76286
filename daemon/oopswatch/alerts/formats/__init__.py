"""Payload formats, one file each, and how a URL picks one."""

import re
from typing import Literal
from urllib.parse import urlsplit

Format = Literal[
    "json", "slack", "discord", "teams", "google-chat", "pagerduty", "alertmanager", "template"
]

_ADDRESSES: tuple[tuple[str, Format], ...] = (
    (r"hooks\.slack(-gov)?\.com/services/.*", "slack"),
    (r"(\w+\.)?discord(app)?\.com/api/(v\d+/)?webhooks/[^/]+/[^/]+/slack", "slack"),
    (r"(\w+\.)?discord(app)?\.com/api/(v\d+/)?webhooks/.*", "discord"),
    (r"[^/]+\.(logic\.azure|api\.powerplatform|webhook\.office)\.com/.*", "teams"),
    (r"chat\.googleapis\.com/.*", "google-chat"),
    (r"events\.(eu\.)?pagerduty\.com/v2/enqueue", "pagerduty"),
    (r".*/api/v2/alerts", "alertmanager"),
)
"""Patterns for the host and path."""


def format_for(url: str) -> Format:
    """The format that the service at this address takes; for an unknown one, our own."""
    parts = urlsplit(url)
    address = f"{parts.hostname}{parts.path}".rstrip("/")
    return next((name for pattern, name in _ADDRESSES if re.fullmatch(pattern, address)), "json")
