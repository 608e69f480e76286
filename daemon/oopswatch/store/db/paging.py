"""Long lists, a page at a time.

A page's cursor holds the sort key of its last row rather than a position, so that rows which
arrive meanwhile make none appear on two pages.
"""

import base64
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from sqlite3 import Connection, Row
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

Key = Sequence[str | float]

_STREAMED_ROWS = 2000
_SQLITE_INTEGERS = range(-(1 << 63), 1 << 63)


class CursorError(ValueError):
    """The cursor is not one that this list gave out."""


class Window(NamedTuple):
    """Which page is wanted. By default, one that holds the whole list."""

    limit: int = 1 << 62
    cursor: str | None = None


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    """One page of a list."""

    items: Sequence[T]
    next: str | None
    """The cursor of the following page; None on the last."""


def fetch(
    db: Connection,
    select: str,
    values: Mapping[str, object],
    order: Sequence[str],
    window: Window,
    build: Callable[[Row], T],
) -> Page[T]:
    """A page of `select`, the highest first by the columns in `order`, which must be unique."""
    after = {f"after_{n}": part for n, part in enumerate(_decode(window.cursor, len(order)))}
    beyond = f"({', '.join(order)}) < (:{', :'.join(after)})" if after else "TRUE"
    rows = db.execute(
        f"SELECT * FROM ({select}) WHERE {beyond}"
        f" ORDER BY {' DESC, '.join(order)} DESC LIMIT :rows",
        {**values, **after, "rows": window.limit + 1},
    ).fetchall()
    shown = rows[: window.limit]
    cursor = _encode([shown[-1][name] for name in order]) if len(rows) > len(shown) else None
    return Page([build(row) for row in shown], cursor)


async def pages(
    fetch_page: Callable[[Window], Awaitable[Page[T]]], limit: int = Window().limit
) -> AsyncIterator[Sequence[T]]:
    """Up to `limit` items of a list, a page at a time. There is always a first page."""
    cursor = None
    while limit > 0:
        page = await fetch_page(Window(min(limit, _STREAMED_ROWS), cursor))
        yield page.items
        limit, cursor = limit - len(page.items) if page.next else 0, page.next


def cut(items: Sequence[T], key: Callable[[T], tuple[str, ...]], window: Window) -> Page[T]:
    """A page of a list that is in memory, in ascending order of a unique `key`."""
    after = tuple(map(str, _decode(window.cursor, len(key(items[0]))))) if items else ()
    rest = [item for item in items if key(item) > after]
    shown = rest[: window.limit]
    return Page(shown, _encode(key(shown[-1])) if len(rest) > len(shown) else None)


def _encode(key: Key) -> str:
    """The cursor for whatever follows `key`."""
    return base64.urlsafe_b64encode(json.dumps(key).encode()).decode().rstrip("=")


def _decode(cursor: str | None, length: int) -> Key:
    """The key in a cursor; empty for the first page."""
    if cursor is None:
        return ()
    try:
        key = json.loads(base64.urlsafe_b64decode(f"{cursor}=="))
    except (ValueError, RecursionError):
        key = None
    if not (isinstance(key, list) and len(key) == length and all(map(_is_column, key))):
        raise CursorError("cursor: expected the `next` of an earlier page of this list")
    return key


def _is_column(value: object) -> bool:
    if isinstance(value, str):
        return value.encode(errors="replace").decode() == value
    return isinstance(value, float) or (isinstance(value, int) and value in _SQLITE_INTEGERS)
