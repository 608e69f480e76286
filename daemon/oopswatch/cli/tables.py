"""Records as a table for people, or as JSON or CSV."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import click
from msgspec import to_builtins

from oopswatch.cli.terminal import echo
from oopswatch.text import printable
from oopswatch.text.export import csv_text


class Number(str):
    """A figure that is already formatted. Like an integer, it is aligned to the right."""

    __slots__ = ()


def record_table(records: Sequence[Any], columns: Sequence[str] = ()) -> Iterator[str]:
    """A `table` of records, by default of every field. A title comes last: it is longest."""
    names = sorted(columns or records[0].__match_args__, key=lambda name: name == "title")
    cells = {name.replace("_", " "): [getattr(each, name) for each in records] for name in names}
    if distinctions := cells.pop("distinction", None):
        pairs = zip(cells["title"], distinctions, strict=True)
        cells["title"] = [", ".join(filter(None, pair)) for pair in pairs]
    return table(cells)


def table(columns: Mapping[str, Sequence[object]]) -> Iterator[str]:
    """A heading and a line for each row. A column with nothing in it is left out."""
    cells = filter(None, (_column(name, values) for name, values in columns.items()))
    heading, *rows = ("  ".join(row).rstrip() for row in zip(*cells, strict=True))
    yield click.style(heading, bold=True)
    yield from rows


def _column(name: str, values: Sequence[object]) -> list[str]:
    texts = [printable(_text(value)) for value in values]
    if not any(texts):
        return []
    texts = [printable(name.upper()), *(text or "-" for text in texts)]
    width = max(map(len, texts))
    is_number = any(type(value) in (int, Number) for value in values)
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


def print_json(records: Iterable[object]) -> None:
    """One record a line."""
    for record in records:
        click.echo(json.dumps(to_builtins(record)))


def print_records(
    records: Sequence[object],
    output_format: str,
    columns: Sequence[str] = (),
    *,
    heading: bool = True,
) -> None:
    """Records as JSON or CSV. The columns of CSV are by default the first record's fields."""
    if output_format == "json":
        print_json(records)
    elif columns := columns or [name for first in records[:1] for name in to_builtins(first)]:
        click.echo(csv_text(columns, records, heading=heading).encode(), nl=False)


def print_list(
    records: Sequence[Any], output_format: str, table: Callable[[Any], Iterable[str]], none: str
) -> None:
    """Records as JSON, CSV or a table. `none` is said in place of an empty table."""
    if output_format != "text":
        print_records(records, output_format)
    elif records:
        echo("\n".join(table(records)))
    else:
        echo(none, err=True)
