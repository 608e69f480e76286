"""Making console text inert, making it fit, and taking secrets out of what a target said."""

import json
import re
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from urllib.parse import unquote

from pydantic import SecretStr

from oopswatch.text import printable

MIN_SECRET_CHARS = 4
"""Shorter parts of a secret URL are words such as `api`, which give nothing away."""

_BREAK = "\N{ZERO WIDTH SPACE}"
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
_ROOM_FOR_THE_COUNT = 60

_LOOK_ALIKE_BRACKETS = str.maketrans(
    "<>",
    "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
)


def defang(text: str) -> str:
    """One line that can mention nobody, link nowhere and end no code block."""
    text = printable(text).replace("`", "'")
    return text.replace("@", f"@{_BREAK}").replace("://", f":{_BREAK}//")


def without_tags(text: str) -> str:
    """The text with look-alikes for < and >, for a service that cannot escape its markup."""
    return text.translate(_LOOK_ALIKE_BRACKETS)


def json_size(text: str) -> int:
    """The text's bytes inside a JSON string. No service's way of counting gives more."""
    return len(json.dumps(text, ensure_ascii=False).encode()) - 2


def clip(text: str, limit: int, escape: Callable[[str], str] = str) -> str:
    """`text` escaped, and cut short if need be, but never in the middle of an escape."""
    if json_size(escaped := escape(text)) <= limit:
        return escaped
    lengths = range(1, min(len(text), limit))
    fits = bisect(lengths, limit, key=lambda length: json_size(escape(text[:length]) + _ELLIPSIS))
    return escape(text[:fits]) + _ELLIPSIS


def clip_together(texts: Sequence[str], limit: int, escape: Callable[[str], str]) -> list[str]:
    """The texts escaped, with the longest cut short so that all fit within one limit."""
    clipped = list(texts)
    shortest_first = sorted(range(len(texts)), key=lambda index: json_size(escape(texts[index])))
    for done, index in enumerate(shortest_first):
        clipped[index] = clip(texts[index], limit // (len(texts) - done), escape)
        limit -= json_size(clipped[index])
    return clipped


def how_many_fit(lines: Sequence[str], limit: int) -> int:
    """How many of the first lines fit, with room left to count the others."""
    ends = accumulate(json_size(f"{line}\n") for line in lines)
    return sum(end <= limit - _ROOM_FOR_THE_COUNT for end in ends)


def shorten(lines: Sequence[str], limit: int) -> list[str]:
    """As many of the lines as fit, and then how many did not."""
    shown = how_many_fit(lines, limit)
    if shown == len(lines):
        return list(lines)
    return [*lines[:shown], f"{_ELLIPSIS}and {len(lines) - shown:,} more, on the page"]


def redacted(text: str, secrets: Iterable[SecretStr | None]) -> str:
    """The text with *** for each word of a secret: a server may repeat a part, or re-escape it."""
    plain = " ".join(secret.get_secret_value() for secret in secrets if secret)
    words = set(re.findall(rf"[^\W_]{{{MIN_SECRET_CHARS},}}", f"{plain} {unquote(plain)}"))
    for word in sorted(words - {"http", "https"}, key=len, reverse=True):
        text = text.replace(word, "***")
    return text
