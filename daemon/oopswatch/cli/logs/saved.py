"""Reads what users save of bugs: lists of titles, and the JSON that commands and the API write."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import click
import msgspec

from oopswatch.grouping import Signature
from oopswatch.kernel import Crash, upgraded
from oopswatch.logfiles import Log
from oopswatch.runner.findings import Finding

MAX_SAVED_BYTES = 256 * 1024 * 1024
"""A saved file is read whole. This holds about 25,000 crash records."""

JSON_SUFFIXES = (".json", ".jsonl")

_KERNEL_TEXT = rb"\[ *\d+\.\d{6}\]|\+0x[0-9a-f]+/0x|Linux version \d"
"""What a log has and a title has not: a timestamp, a frame or a boot banner."""
_KERNEL_LINE = re.compile(rb'(?m)^[^#"\n]*?(?:%b)' % _KERNEL_TEXT)
_KERNEL_LINE_OR_JSON = re.compile(rb'(?m)^[^#\n]*?(?:%b|"MESSAGE")' % _KERNEL_TEXT)
_RECORDS = re.compile(rb"\s*(?:\[\s*)?\{")

_SYZBOT_NUMBER = re.compile(r" \(\d+\)$")  # syzbot numbers a title that returns after a fix.
_JSON_START = re.compile(r'[ \t]*(?P<value>\{|\[\s*[]{"])')


class SavedError(ValueError):
    """A saved file cannot be understood. The message follows the file's name."""


class _Record(msgspec.Struct):
    """What a bug's or a crash's record may say besides the fields of a crash."""

    title: str
    keys: tuple[str, ...] = ()
    count: int = 1
    state: str = "open"
    tests: tuple[str, ...] = ()
    signatures: tuple[Signature, ...] = ()


class Saved(NamedTuple):
    """What a command takes in place of a log that it is given by name."""

    with_titles: bool = False
    """Whether bare titles will do, or only whole records."""
    with_resolved: bool = True

    def split(self, log: Log) -> tuple[bytes, bool]:
        """As much of a file as tells whether it is a list of bugs, and whether it is.

        Lists and logs are saved under any name, such as .txt, so a list is one with no kernel's
        line in it. Without titles, it must also be JSON: read as a log, that would have no bugs.
        """
        raw, has_records = bytearray(), False
        for chunk in log.chunks:
            start, has_records = len(raw), has_records or b'"title"' in chunk
            raw += chunk
            is_json = log.name.endswith(JSON_SUFFIXES) or (has_records and _RECORDS.match(raw))
            kernel_line = _KERNEL_LINE if has_records else _KERNEL_LINE_OR_JSON
            if not (self.with_titles or is_json) or kernel_line.search(raw, start):
                return bytes(raw), False
            if len(raw) > MAX_SAVED_BYTES:
                return bytes(raw), bool(is_json)
        return bytes(raw), True

    def read(self, raw: bytes) -> Iterator[Finding]:
        """The crashes and bugs in a list."""
        for finding in _read(raw, self.with_resolved):
            if not (self.with_titles or finding.crash.kind):
                raise SavedError(f"expected a whole JSON record, not only {finding.crash.title!r}")
            yield finding


def _read(raw: bytes, with_resolved: bool) -> Iterator[Finding]:
    """Titles and JSON may be mixed, as when a list is added to."""
    if len(raw) > MAX_SAVED_BYTES:
        raise SavedError(f"expected at most {MAX_SAVED_BYTES >> 20} MiB of titles or records")
    if b"\0" in raw:
        raise SavedError("expected text: one title a line, or the output of bugs --format json")
    text = click.unstyle(raw.decode(errors="replace"))
    text, position = text.replace("\r\n", "\n").replace("\r", "\n") + "\n", 0
    while position < len(text):
        if start := _JSON_START.match(text, position):
            try:
                value, position = json.JSONDecoder().raw_decode(text, start.start("value"))
                yield from _findings_in(value, with_resolved)
            except json.JSONDecodeError as error:
                line_number = min(error.lineno, text.rstrip().count("\n") + 1)
                raise SavedError(f"line {line_number} is not valid JSON: {error.msg}") from error
            except msgspec.ValidationError as error:
                line_number = text.count("\n", 0, start.start()) + 1
                raise SavedError(f"line {line_number} is no bug or crash: {error}") from error
            except RecursionError as error:
                raise SavedError("expected JSON that is nested less deeply") from error
        else:
            end = text.index("\n", position)
            line, position = text[position:end].strip(), end + 1
            if line and not line.startswith("#"):
                yield titled(line)


def titled(typed: str, keys: Iterable[str] = ()) -> Finding:
    """Every bug with a title, as a person typed or pasted it."""
    title = _SYZBOT_NUMBER.sub("", " ".join(typed.split()))  # A web page has no-break spaces.
    crash = Crash(title=title, kind="", severity="error")
    return Finding(crash, signatures=[Signature.of_title(title, [typed, *keys])])


def _findings_in(value: Any, with_resolved: bool) -> Iterator[Finding]:
    match value:
        case str():
            yield titled(value)
        case {"bug": dict() as bug, "crash": crash}:  # From `show`, or an alert.
            yield from _findings_in(crash or bug, with_resolved)
        case list(items) | {"bugs": list(items)} | {"items": list(items)}:  # From the API.
            for item in items:
                yield from _findings_in(item, with_resolved)
        case _:
            record = msgspec.convert(value, _Record)
            if record.state == "resolved" and not with_resolved:
                return
            crash = Crash.from_dict({"kind": "", "severity": "error"} | value)
            bare = () if crash.report else [Signature.of_title(record.title, record.keys)]
            finding = Finding(
                upgraded(crash) if crash.report else crash, record.count, record.signatures or bare
            )
            yield finding
            # A summary names a bug's tests, but has no count for each.
            for test in record.tests:
                yield finding._replace(crash=replace(crash, test=test), times=0)
