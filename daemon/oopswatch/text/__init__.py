"""Text to and from people."""

from oopswatch.text.typed import parse_duration, parse_labels, parse_moment
from oopswatch.text.wording import counted, joined, listed, printable, size

__all__ = [
    "counted",
    "joined",
    "listed",
    "parse_duration",
    "parse_labels",
    "parse_moment",
    "printable",
    "size",
]
