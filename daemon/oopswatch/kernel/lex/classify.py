"""Find a text's shape, and parse the values that it holds."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Generic, TypeVar

from oopswatch.kernel.events.crash import Frame
from oopswatch.kernel.lex.frames import (
    arm_callee,
    bare_address,
    find_symbol,
    parse_frame,
    usual_frame,
)
from oopswatch.kernel.lex.json_lines import USUAL_FIELDS, JsonFields
from oopswatch.kernel.lex.token import NO_DETAILS, Content, Details
from oopswatch.kernel.lex.unwrap import is_plain
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.arch import ARCHITECTURES
from oopswatch.kernel.linux.functions import is_bottom, plain_name
from oopswatch.kernel.linux.regex import lazy_regex, named_groups, without_groups
from oopswatch.kernel.linux.schema import Formats, Header
from oopswatch.kernel.linux.shapes import Shape
from oopswatch.kernel.scan.triggers import Triggers
from oopswatch.kernel.scan.user_regex import compile_user_regex

T = TypeVar("T")

_CACHED_LINES = 8192
_MAX_CACHED_LENGTH = 200

_LITERAL_START = lazy_regex(r"(?:(?:[^\\\[(.^$|?*+{]|\\[^\w\\])(?![?*{]))+")
_MODULE_NAMES = lazy_regex(
    r"(?: +(?!\d+\b)[\w-]++(?:\([A-Z+-]+\))?)*+(?: +\[last unloaded: \S+\])? *$"
)
_PID = lazy_regex(r"PID: (\d{1,9})|, pid: (\d{1,9})|/(\d{1,9}):?$|:(\d{1,9})\]$")
_ADDRESS = lazy_regex(r"(?:address:?|\bat(?: addr)?) +(?:(?:0x)?([0-9a-f]{8,16})\b|\(null\))")
_TRAP_CODES = {each.trap_code for each in ARCHITECTURES if each.trap_code}


class Classifier:
    """Matches texts against one set of formats. Parsers share it, and with it its cache."""

    def __init__(
        self, formats: Formats, triggers: Triggers, json_fields: JsonFields = USUAL_FIELDS
    ) -> None:
        self.formats, self.json_fields = formats, json_fields
        self.triggers = triggers
        self._custom = [header for header in formats.headers if header.is_custom]
        self._headers = defaultdict(list)
        """By first character. The others' lists also hold those with none, in their place."""
        rows = [
            (_literal_start(each.pattern), each) for each in formats.headers if not each.is_custom
        ]
        keys = {start[:1] for start, _ in rows}
        for start, header in rows:
            row = (start, lazy_regex(header.pattern), header)
            for key in {start[:1]} if start else keys:
                self._headers[key].append(row)
        by_start = defaultdict(list)
        for patterns in formats.patterns:
            for shape, spellings in patterns.items():
                for pattern in spellings:
                    by_start[_literal_start(pattern)[:1]].append((pattern, shape))
        self._open_shapes = _Alternatives(by_start.pop("", []))
        self._shapes = {start: _Alternatives(rows) for start, rows in by_start.items()}
        known = {shape for patterns in formats.patterns for shape in patterns}
        unusual = {
            shapes.FAULT_DETAIL,
            shapes.PSTORE_PART,
            *(each.shape for each in formats.headers),
        }
        self.ordinary_shapes = {shapes.FRAME, shapes.GUESS, shapes.BOTTOM, shapes.CHATTER} | {
            each
            for each in known - unusual
            if not isinstance(each, shapes.Unknown | shapes.Location)
        }
        """Those of the lines that can be taken as printed, without the lexer's filters."""
        self._read = self._with_custom if self._custom else self._built_in
        self.cache: dict[str, Content] = {}
        """By plain text. The same frames and phrases come again and again on one console."""

    def classify(self, text: str) -> Content:
        """What a text is, and what it holds."""
        return self.cache.get(text) or self.classify_plain(text) or self._read(text)

    def classify_plain(self, text: str) -> Content | None:
        """As `classify`, for a text that is not in the cache. None if it may need unwrapping."""
        if frame := usual_frame(text):
            content = _frame_line(text, frame, NO_DETAILS)
        elif is_plain(text):
            content = self._read(text)
        else:
            return None
        if len(text) <= _MAX_CACHED_LENGTH:
            if len(self.cache) >= _CACHED_LINES:
                self.cache.clear()
            self.cache[text] = content
        return content

    def match_header(self, text: str) -> Header | None:
        """The header that `text` starts with. Before 4.11 lockdep put its headers in brackets."""
        if not self.triggers.are_in(text):
            return None
        text = text.removeprefix("[ ")
        for start, regex, header in self._headers.get(text[:1]) or self._headers[""]:
            # The first test spares most headers from being compiled.
            if text.startswith(start) and regex.match(text):
                return header
        return None

    def _with_custom(self, text: str) -> Content:
        """A user's pattern comes first, except on the lines that reports are built of."""
        content = self._built_in(text)
        _, shape, built_in, *_ = content
        if shape.is_dump_only or shape in (shapes.BOOT, shapes.END):
            return content
        for header in self._custom if self.triggers.are_in(text) else ():
            if (values := compile_user_regex(header.pattern).search(text.strip())) is not None:
                if built_in and not built_in.is_catch_all:
                    header = replace(header, family=built_in.family, shape=built_in.shape)
                return _header_line(text, header, values)
        return content

    def _built_in(self, text: str) -> Content:
        if frame := parse_frame(text):
            callee = arm_callee(text) if " from " in text else None
            return _frame_line(text, frame, Details(callee=callee) if callee else NO_DETAILS)
        stripped = text.strip()
        if not stripped:
            return unclassified(text, shapes.BLANK)
        literal = self._shapes.get(stripped[0])
        if found := (literal and literal.match(stripped)) or self._open_shapes.match(stripped):
            return _body_line(text, found)
        if header := self.match_header(stripped):
            return _header_line(text, header, named_groups(re.search(header.pattern, stripped)))
        return unclassified(text, _loose_shape(text))


class _Alternatives(Generic[T]):
    """Many patterns, tried in order by one call of the regex engine. Compiled when first used."""

    def __init__(self, rows: Iterable[tuple[str, T]]) -> None:
        self._rows = list(rows)

    def match(self, text: str) -> T | None:
        found = self._match(text)
        return self._rows[(found.lastindex or 0) - 1][1] if found else None

    @cached_property
    def _match(self) -> Callable[[str], re.Match[str] | None]:
        # An empty group after each branch tells which one matched, and leaves the branch
        # starting with a literal, which the engine rejects without a call.
        return re.compile("|".join(without_groups(each) + "()" for each, _ in self._rows)).match


def unclassified(text: str, shape: Shape = shapes.CHATTER) -> Content:
    """The content of a line that holds no values."""
    return text, shape, None, None, None, NO_DETAILS


def address_in(text: str) -> str | None:
    """The address that a fault's header names, in hex without leading zeros."""
    found = _ADDRESS.search(text)
    return (found[1] or "").lstrip("0") or "0" if found else None


def _literal_start(pattern: str) -> str:
    """The text that every match starts with, which may be none."""
    found = _LITERAL_START.match(pattern)
    return found[0].replace("\\", "") if found else ""


def _frame_line(text: str, frame: Frame, details: Details) -> Content:
    shape = shapes.GUESS
    if frame.reliable:
        shape = shapes.BOTTOM if is_bottom(frame.function) else shapes.FRAME
    return text, shape, None, frame, plain_name(frame.function), details


def _header_line(text: str, header: Header, values: dict[str, str]) -> Content:
    if header.shape is shapes.FAULT and (address := address_in(text)):
        values["fault_address"] = address
    symbol = find_symbol(text)
    details = Details(symbol=symbol, pid=_pid_in(text), values=values)
    function = plain_name(symbol.function) if symbol else None
    return text, header.shape, header, None, function, details


def _body_line(text: str, shape: Shape) -> Content:
    function, details = None, NO_DETAILS
    has_pid = isinstance(shape, shapes.TaskLine) or shape in shapes.OF_OWN_TASK
    if isinstance(shape, shapes.Location):
        if symbol := find_symbol(text):
            function, details = plain_name(symbol.function), Details(symbol=symbol)
    elif has_pid or shape.values:
        pid = _pid_in(text) if has_pid else None
        details = Details(pid=pid, values=named_groups(re.search(shape.values, text)))
    elif shape is shapes.CODE and "<" in text:
        details = Details(is_trap=any(code in text for code in _TRAP_CODES))
    elif shape is shapes.BYTES or shape is shapes.CODE_START:
        details = Details(byte_count=len(text.rpartition(":")[2].split()))
    return text, shape, None, None, function, details


def _pid_in(text: str) -> str | None:
    found = _PID.search(text.rstrip())
    return found[found.lastindex or 0] if found else None


def _loose_shape(text: str) -> Shape:
    if bare_address(text):
        return shapes.ADDRESS
    if text[0] not in " \t":
        return shapes.CHATTER if " " in text else shapes.NAME
    is_names = text[1] != " " and _MODULE_NAMES.match(text)
    return shapes.MODULE_NAMES if is_names else shapes.INDENTED
