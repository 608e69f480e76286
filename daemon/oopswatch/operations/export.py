"""Bugs and crashes as CSV, in which console text stays text for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from oopswatch.text import printable

BUG_COLUMNS = (
    *("id", "title", "kind", "severity", "state", "count", "consoles", "machines", "panicked"),
    *("first_seen", "last_seen", "kernels", "file", "subsystem", "fixed_in", "note", "link", "url"),
)

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_lines(columns: Sequence[str], records: Iterable[Mapping[str, object]]) -> Iterator[str]:
    """A heading, and these columns of each JSON record. Each line has its line ending."""
    rows = ([_cell(record.get(column)) for column in columns] for record in records)
    yield ",".join(columns) + "\r\n"
    for row in rows:
        line = io.StringIO()
        # All text is quoted, because some spreadsheets also start a cell at a semicolon.
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(row)
        yield line.getvalue()


def _cell(value: object) -> str | float:
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case int() | float():
            return value
        case list() | tuple():
            return _cell(" ".join(value))
        case _:
            text = printable(str(value), keep="\n")
            return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
