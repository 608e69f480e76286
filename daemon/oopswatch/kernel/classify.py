"""Give each record its shape."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Generic, TypeVar

from oopswatch.kernel.crash import Frame
from oopswatch.kernel.frames import is_bare_address, is_bottom, parse_frame
from oopswatch.kernel.kinds import HEADERS, Header
from oopswatch.kernel.patterns import PATTERNS
from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import Shape
from oopswatch.kernel.triggers import has_trigger

T = TypeVar("T")

_MAX_REMEMBERED = 200

_NAMED_GROUP = re.compile(r"\(\?P<\w+>")
_MODULE_NAMES = re.compile(
    r"(?: +(?!\d+\b)[\w-]++(?:\([A-Z+-]+\))?)*+(?: +\[last unloaded: \S+\])? *$"
)


def without_groups(pattern: str) -> str:
    """The pattern with its groups unnamed, so that it can be joined with its like."""
    return _NAMED_GROUP.sub("(?:", pattern)


class _Table(Generic[T]):
    """Many patterns tried in order by one call of the regex engine."""

    def __init__(self, rows: Iterable[tuple[str, T]]) -> None:
        patterns, values = zip(*rows, strict=True)
        # An empty group after each branch tells which one matched, and leaves the branch
        # starting with a literal, which the engine rejects without a call.
        self.regex = re.compile("|".join(without_groups(p) + "()" for p in patterns))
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
    return _headers().match(text.removeprefix("[ ")) if has_trigger(text.encode()) else None


def classify(record: Record) -> None:
    """Set the record's shape, and its frame or header if it is one."""
    text = record.text
    look_up = _remembered if len(text) <= _MAX_REMEMBERED else _classify
    record.shape, record.frame, record.header = look_up(text)


def _classify(text: str) -> tuple[Shape, Frame | None, Header | None]:
    if frame := parse_frame(text):
        if not frame.reliable:
            return Shape.GUESS, frame, None
        return Shape.BOTTOM if is_bottom(frame.function) else Shape.FRAME, frame, None
    stripped = text.strip()
    if not stripped:
        return Shape.BLANK, None, None
    if shape := _shapes().match(stripped):
        return shape, None, None
    if header := match_header(stripped):
        return header.shape, None, header
    return _loose_shape(text), None, None


# The same frames and phrases come again and again on one console.
_remembered = lru_cache(maxsize=8192)(_classify)


def _loose_shape(text: str) -> Shape:
    if is_bare_address(text):
        return Shape.ADDRESS
    if text[0] not in " \t":
        return Shape.CHATTER if " " in text else Shape.NAME
    return Shape.MODULE_NAMES if text[1] != " " and _MODULE_NAMES.match(text) else Shape.INDENTED
