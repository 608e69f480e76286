"""`--known FILE`: the bugs that a job has learnt to live with."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path

import click

from oopswatch.cli.terminal import Refusal

_SYZBOT_NUMBER = re.compile(r" \(\d+\)$")  # It numbers a title that returns after a fix.
_JSON_START = re.compile(r'[ \t]*(?P<value>\{|\[\s*[]{"])')


def read_known(path: Path) -> set[str]:
    """The titles and keys in a list of titles, or in JSON bugs or crashes."""
    try:
        raw = path.read_bytes()
        is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
        if "\0" in text:
            raise ValueError("expected text: one title a line, or the output of bugs --format json")
        return set(_keys(text))
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise Refusal(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from error
    except RecursionError as error:
        raise Refusal(f"{path}: expected JSON that is nested less deeply") from error
    except ValueError as error:
        raise Refusal(f"{path}: {error}") from error


def _keys(text: str) -> Iterator[str]:
    """Titles and JSON may be mixed, as they are when someone adds a line to a saved list."""
    text = click.unstyle(text).replace("\r\n", "\n").replace("\r", "\n") + "\n"
    position = 0
    while position < len(text):
        if start := _JSON_START.match(text, position):
            value, position = json.JSONDecoder().raw_decode(text, start.start("value"))
            try:
                yield from _keys_of(value)
            except ValueError as error:
                line_number = text.count("\n", 0, start.start()) + 1
                raise ValueError(f"{error} (at line {line_number})") from None
        else:
            end = text.index("\n", position)
            line, position = text[position:end].strip(), end + 1
            if line and not line.startswith("#"):
                respaced = " ".join(line.split())  # A web page's spaces may be no-break ones.
                yield from (line, _SYZBOT_NUMBER.sub("", respaced))


def _keys_of(value: object) -> Iterator[str]:
    match value:
        case str():
            yield value
        case {"title": str(), "state": "resolved"}:
            return  # It is meant to be fixed, so it is news if it comes back.
        case {"title": str(title), "keys": list(keys)}:
            yield from _keys_of([title, *keys])
        case {"title": str(title)}:
            yield title
        case list(items) | {"bugs": list(items)}:
            for item in items:
                yield from _keys_of(item)
        case _:
            raise ValueError('expected each JSON record to have a "title"')
