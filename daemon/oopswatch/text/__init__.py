"""Text to and from people: untrusted text made safe, counts in words, and typed values."""

import re
from collections.abc import Iterable

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_TERM = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([smhdw]) ?")


def printable(text: str, keep: str = "") -> str:
    """The text with every character that a terminal or browser would obey or hide spelled out.

    That covers control characters, direction marks and stray bytes, except those in `keep`.
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """A number with its noun: `1 line`, `1,200 lines`."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def listed(names: Iterable[str], most: int = 3) -> str:
    """The first few names, and how many are left out: `a, b, c and 2 more`."""
    everything = list(names)
    more = len(everything) - most
    return ", ".join(everything[:most]) + (f" and {more:,} more" if more > 0 else "")


def parse_duration(text: str) -> float:
    """`90s`, `1h30m` or `7d` in seconds. A bare number is refused: nobody agrees on its unit."""
    seconds = sum(float(number) * _UNITS_S[unit] for number, unit in _TERM.findall(text))
    if seconds <= 0 or _TERM.sub("", text).strip():
        raise ValueError("expected a duration, such as 90s, 30m, 2h, 7d or 2w")
    return seconds


def parse_labels(pairs: Iterable[str]) -> dict[str, str]:
    """Labels from pairs such as `pool=ci`."""
    labels: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if not (name and value):
            raise ValueError(f"expected NAME=VALUE, such as pool=ci, not {pair!r}")
        if labels.setdefault(name, value) != value:
            raise ValueError(f"expected one value for {name!r}: a console has no more")
    return labels
