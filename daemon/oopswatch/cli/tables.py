"""Records as a table for people."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

from oopswatch.text import printable


def record_table(records: Sequence[Any], columns: Sequence[str] = ()) -> Iterator[str]:
    """A heading, and a line for each named tuple. By default every field is a column.

    A title comes last, as it is the longest. A column with nothing in it is left out.
    """
    names = sorted(columns or records[0]._fields, key=lambda name: name == "title")
    cells = [_column(name, [getattr(record, name) for record in records]) for name in names]
    heading, *rows = ("  ".join(row).rstrip() for row in zip(*filter(None, cells), strict=True))
    yield click.style(heading, bold=True)
    yield from rows


def _column(name: str, values: Sequence[object]) -> list[str]:
    texts = [printable(_text(value)) for value in values]
    if not any(texts):
        return []
    texts = [name.upper().replace("_", " "), *(text or "-" for text in texts)]
    width = max(map(len, texts))
    is_number = type(values[0]) is int
    return [text.rjust(width) if is_number else text.ljust(width) for text in texts]


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case Mapping():
            return ",".join(f"{name}={each}" for name, each in value.items())
        case _:
            return str(value)
