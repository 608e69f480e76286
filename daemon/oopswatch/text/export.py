"""Records as CSV, in which console text stays text for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

from msgspec import to_builtins

from oopswatch.text.wording import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_text(columns: Sequence[str], records: Iterable[object], *, heading: bool = True) -> str:
    """These columns of each record, a line for each."""
    text = io.StringIO()
    text.write((",".join(columns) + "\r\n") * heading)
    rows = ([_cell(each.get(column)) for column in columns] for each in map(to_builtins, records))
    # All text is quoted, because some spreadsheets also start a cell at a semicolon.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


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
