"""Text to and from people: untrusted text made safe to show, and typed durations and labels."""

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
