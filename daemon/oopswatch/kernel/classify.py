"""Give each record its shape."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Generic, TypeVar

from oopswatch.kernel.frames import is_bare_address, is_bottom, parse_frame
from oopswatch.kernel.kinds import HEADERS, Header
from oopswatch.kernel.patterns import PATTERNS
from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import Shape

T = TypeVar("T")

_NAMED_GROUP = re.compile(r"\(\?P<\w+>")
_MODULE_NAMES = re.compile(
    r"(?: +(?!\d+\b)[\w-]++(?:\([A-Z+-]+\))?)*+(?: +\[last unloaded: \S+\])? *$"
)


class _Table(Generic[T]):
    """Many patterns tried in order by one call of the regex engine."""

    def __init__(self, rows: Iterable[tuple[str, T]]) -> None:
        patterns, values = zip(*rows, strict=True)
        # An empty group after each branch tells which one matched, and leaves the branch
        # starting with a literal, which the engine rejects without a call.
        self.regex = re.compile("|".join(_NAMED_GROUP.sub("(?:", p) + "()" for p in patterns))
        self.values: Sequence[T] = values

    def match(self, text: str) -> T | None:
        found = self.regex.match(text)
        return self.values[(found.lastindex or 0) - 1] if found else None


@cache
def _shapes() -> _Table[Shape]:
    return _Table((pattern, shape) for shape, *patterns in PATTERNS for pattern in patterns)


@cache
def _headers() -> _Table[Header]:
    return _Table((header.pattern, header) for header in HEADERS)


def match_header(text: str) -> Header | None:
    """The header that `text` starts with. Before 4.11 lockdep put its headers in brackets."""
    return _headers().match(text.removeprefix("[ "))


def classify(record: Record) -> None:
    """Set the record's shape, and its frame or header if it is one."""
    text = record.text
    if ("+0x" in text or ".c:" in text or ".h:" in text or ".S:" in text or ".rs:" in text) and (
        frame := parse_frame(text)
    ):
        record.frame = frame
        if not frame.reliable:
            record.shape = Shape.GUESS
        else:
            record.shape = Shape.BOTTOM if is_bottom(frame.function) else Shape.FRAME
        return
    stripped = text.strip()
    if not stripped:
        record.shape = Shape.BLANK
    elif shape := _shapes().match(stripped):
        record.shape = shape
    elif header := match_header(stripped):
        record.shape, record.header = header.shape, header
    else:
        record.shape = _loose_shape(text)


def _loose_shape(text: str) -> Shape:
    if is_bare_address(text):
        return Shape.ADDRESS
    if text[0] not in " \t":
        return Shape.CHATTER if " " in text else Shape.NAME
    return Shape.MODULE_NAMES if text[1] != " " and _MODULE_NAMES.match(text) else Shape.INDENTED
