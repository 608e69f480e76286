"""Reads what users save of bugs: lists of titles, and the JSON that commands and the API write."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import click

from oopswatch.kernel import SEVERITIES, Crash, upgraded
from oopswatch.runner.findings import Finding

MAX_SAVED_BYTES = 256 * 1024 * 1024
"""A saved file is read whole. This holds about 25,000 crash records."""

_SYZBOT_NUMBER = re.compile(r" \(\d+\)$")  # syzbot numbers a title that returns after a fix.
_JSON_START = re.compile(r'[ \t]*(?P<value>\{|\[\s*[]{"])')
_RECORDS = re.compile(r'\s*(?:\[\s*)?\{.*?"title"\s*:.*?"severity"\s*:', re.DOTALL)
_JSON_LOG = re.compile(rb'"MESSAGE"|\[ *\d+\.\d{6}\]|\+0x[0-9a-f]+')
"""What a console log in JSON has: the journal's field, a kernel's timestamp or a frame."""
_SNIFFED_BYTES = 4096

Record = dict[str, Any]
"""A bug or a crash. Only its `title` is sure to be there."""


class SavedError(ValueError):
    """A saved file cannot be understood. The message follows the file's name."""


def is_saved_json(head: bytes) -> bool:
    """Whether a file that starts so holds bug or crash records. A log may be JSON too."""
    return _RECORDS.match(_decode(head[:_SNIFFED_BYTES])) is not None


def is_meant_as_saved_json(name: str, head: bytes) -> bool:
    """Whether a file is named as JSON and is no log. Read as one, it would seem to have no bugs."""
    return name.endswith((".json", ".jsonl")) and not _JSON_LOG.search(head)


def read_findings(chunks: Iterable[bytes]) -> Iterator[Finding]:
    """The crashes in a file of JSON records. A bug's record stands for all of its crashes."""
    for record in read_records(chunks):
        try:
            crash, times = upgraded(Crash.from_dict(record)), record.get("count", 1)
            tests = list(record.get("tests", ()))
        except (TypeError, KeyError, AttributeError) as error:
            raise SavedError(
                f"expected a whole JSON record, not only {record['title']!r}"
            ) from error
        names = (crash.test, crash.source, crash.host, crash.kernel, *tests)
        if not all(isinstance(name, str | None) for name in names):
            raise SavedError(f"expected text for the test, source and kernel of {crash.title!r}")
        if crash.severity not in SEVERITIES or not isinstance(times, int):
            raise SavedError(f"expected a severity and a whole count for {crash.title!r}")
        yield Finding(crash, times)
        # A summary names a bug's tests, but has no count for each.
        yield from (Finding(replace(crash, test=test), 0) for test in tests)


def read_records(chunks: Iterable[bytes]) -> list[Record]:
    """The records in a file of titles, of JSON, or of both, as when a saved list is added to."""
    raw = bytearray()
    for chunk in chunks:
        raw += chunk
        if len(raw) > MAX_SAVED_BYTES:
            raise SavedError(f"expected at most {MAX_SAVED_BYTES >> 20} MiB of titles or records")
    text = _decode(raw)
    if "\0" in text:
        raise SavedError("expected text: one title a line, or the output of bugs --format json")
    try:
        return list(_records(text))
    except json.JSONDecodeError as error:
        line_number = min(error.lineno, error.doc.rstrip().count("\n") + 1)
        raise SavedError(f"line {line_number} is not valid JSON: {error.msg}") from error
    except RecursionError as error:
        raise SavedError("expected JSON that is nested less deeply") from error


def title_record(title: str) -> Record:
    """The record for a title as a person typed or pasted it."""
    respaced = " ".join(title.split())  # A web page's spaces may be no-break ones.
    return {"title": _SYZBOT_NUMBER.sub("", respaced), "keys": [title]}


def _decode(raw: bytes | bytearray) -> str:
    is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return click.unstyle(raw.decode("utf-16" if is_wide else "utf-8-sig", errors="replace"))


def _records(text: str) -> Iterator[Record]:
    text = text.replace("\r\n", "\n").replace("\r", "\n") + "\n"
    position = 0
    while position < len(text):
        if start := _JSON_START.match(text, position):
            value, position = json.JSONDecoder().raw_decode(text, start.start("value"))
            try:
                yield from _records_in(value)
            except SavedError as error:
                line_number = text.count("\n", 0, start.start()) + 1
                raise SavedError(f"{error} (at line {line_number})") from None
        else:
            end = text.index("\n", position)
            line, position = text[position:end].strip(), end + 1
            if line and not line.startswith("#"):
                yield title_record(line)


def _records_in(value: object) -> Iterator[Record]:
    match value:
        case str():
            yield title_record(value)
        case {"title": str()} if isinstance(value, dict):
            keys = value.get("keys", [])
            if not (isinstance(keys, list) and all(isinstance(key, str) for key in keys)):
                raise SavedError('expected "keys" to be a list of strings')
            yield value
        case {"bug": bug, "crash": crash}:  # From `show`, or an alert.
            yield from _records_in(crash or bug)
        case list(items) | {"bugs": list(items)} | {"items": list(items)}:  # From the API.
            for item in items:
                yield from _records_in(item)
        case _:
            raise SavedError('expected each JSON record to have a "title"')
