"""Values as people type them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_TERM = re.compile(
    r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?"
    # A capital M could as well mean months.
    r"((?:second|sec|minute|min|hour|hr|day|week)s?|[shdw]|(?-i:m)) ?",
    re.IGNORECASE | re.ASCII,
)
_UNIX_S = re.compile(r"@?([0-9]{9,10}(?:\.[0-9]+)?)")


def parse_duration(text: str) -> float:
    """`90s`, `1h30m` or `2 days` in seconds. A bare number is refused: its unit is unclear."""
    terms = _TERM.findall(text)
    seconds = sum(float(number) * _UNITS_S[unit[0].lower()] for number, unit in terms)
    if seconds <= 0 or _TERM.sub("", text).strip():
        raise ValueError("expected a duration, such as 90s, 30m, 2h, 7d or 2w")
    return seconds


def parse_moment(text: str, now: float) -> float:
    """Unix seconds, from those, from RFC 3339, or from a duration before now.

    A time without a zone is local, as `date` prints it.
    """
    if unix_s := _UNIX_S.fullmatch(text):
        return float(unix_s[1])
    with suppress(ValueError):
        return now - parse_duration(text)
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    raise ValueError("expected a time such as 2026-03-01T12:00:00Z, Unix seconds, or a duration")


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
