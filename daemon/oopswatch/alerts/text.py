"""Making console text inert, and making it fit."""

import json
from collections.abc import Callable, Sequence
from itertools import accumulate

_BREAK = "\N{ZERO WIDTH SPACE}"
_ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
_ROOM_FOR_THE_COUNT = 60

_LOOK_ALIKE_BRACKETS = str.maketrans(
    "<>",
    "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
)


def printable(text: str) -> str:
    """With control characters, direction marks and stray bytes spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def defang(text: str) -> str:
    """One line that can mention nobody, link nowhere and end no code block."""
    text = printable(text).replace("`", "'")
    return text.replace("@", f"@{_BREAK}").replace("://", f":{_BREAK}//")


def without_tags(text: str) -> str:
    """For a service that reads <...> as markup, and has no way to escape it."""
    return text.translate(_LOOK_ALIKE_BRACKETS)


def size(text: str) -> int:
    """Its bytes inside a JSON string. No service's way of counting gives more."""
    return len(json.dumps(text, ensure_ascii=False).encode()) - 2


def clip(text: str, limit: int, escape: Callable[[str], str] = str) -> str:
    """`text` escaped, and cut short if need be, but never in the middle of an escape."""
    if size(escaped := escape(text)) <= limit:
        return escaped
    fits, too_long = 0, min(len(text), limit)
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        if size(escape(text[:middle]) + _ELLIPSIS) <= limit:
            fits = middle
        else:
            too_long = middle
    return escape(text[:fits]) + _ELLIPSIS


def how_many_fit(lines: Sequence[str], limit: int) -> int:
    """How many of the first lines fit, with room left to count the others."""
    ends = accumulate(size(f"{line}\n") for line in lines)
    return sum(end <= limit - _ROOM_FOR_THE_COUNT for end in ends)


def shorten(lines: Sequence[str], limit: int) -> list[str]:
    """As many of the lines as fit, and then how many did not."""
    shown = how_many_fit(lines, limit)
    if shown == len(lines):
        return list(lines)
    return [*lines[:shown], f"{_ELLIPSIS}and {len(lines) - shown:,} more, on the page"]
