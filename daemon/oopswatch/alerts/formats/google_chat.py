"""Google Chat's incoming webhooks."""

from dataclasses import replace
from typing import Any

from oopswatch.alerts.message import Request
from oopswatch.alerts.text import clip, json_size, shorten, without_tags

URLS = r"chat\.googleapis\.com/.*"

MAX_TEXT = 4_096
"""Google documents 32,000 bytes, but has been seen to refuse more characters than this."""

DIGEST_BYTES = 3_400


def payload(request: Request) -> dict[str, Any]:
    """The body of the request. Chat's markup has no escapes, so console text is set as code."""
    message = request.message()
    entries = shorten([without_tags(entry) for entry in message.entries], DIGEST_BYTES)
    start = f"*{message.headline}:* `{without_tags(message.title)}`\n```\n"
    links = (f"\n<{without_tags(url)}|{caption}>" for caption, url in message.links.items())
    end = "\n```" + "".join(links)
    details = replace(message, entries=entries).details
    return {"text": start + clip(details, MAX_TEXT - json_size(start + end), without_tags) + end}
