"""Text for people: untrusted text made safe, and figures in words."""

from collections.abc import Iterable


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


def size(limit_bytes: int) -> str:
    """A limit of whole kibibytes or mebibytes: `64 KiB`."""
    return f"{limit_bytes >> 20:,} MiB" if limit_bytes >> 20 else f"{limit_bytes >> 10} KiB"


def joined(*parts: str | None, by: str = ", ") -> str:
    """Those of the parts that are there."""
    return by.join(filter(None, parts))
