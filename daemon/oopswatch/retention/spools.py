"""Prunes what consoles leave behind: spools on the disk, and cursors in the store."""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from oopswatch.consoles.spool import STATUS_FILE, delete_segment, segments_in, spool_folder
from oopswatch.store import Cursor, CursorKey, Store, pruning

WhileClosed = Callable[[str], AbstractAsyncContextManager[bool]]
"""Yields whether the console at an address is out of use, and keeps it so during the block."""


class _Segment(NamedTuple):
    written_at: float
    path: Path
    size: int
    address: str | None
    """None for a spool that no cursor leads to."""
    is_parsed: bool
    """Whether it is wholly behind the saved cursor, and no longer written to."""


class Pruned(NamedTuple):
    """The outcome of pruning spools."""

    segments: int
    bytes_left: int


async def prune_spools(
    store: Store, root: Path, while_closed: WhileClosed, written_before: float, max_bytes: int
) -> Pruned:
    """Delete segments, the oldest first. A console in use keeps what it has yet to parse."""
    segments = await asyncio.to_thread(_list_segments, root, await store.cursors())
    deleted, total = 0, sum(segment.size for segment in segments)
    for segment in segments:
        is_old = segment.written_at < written_before
        if not is_old and total <= max_bytes:
            break
        if await _delete_if_unused(segment, while_closed, is_old=is_old):
            deleted, total = deleted + 1, total - segment.size
    return Pruned(deleted, total)


async def prune_cursors(
    store: Store, root: Path, while_closed: WhileClosed, saved_before: float
) -> int:
    """Forget consoles that are long gone, where that cannot make anything be read twice."""
    deleted = 0
    for stream in await pruning.idle_streams(store, saved_before):
        purpose, address = CursorKey.parse(stream)
        async with while_closed(address) as is_closed:
            cursor = await store.cursor(stream) if is_closed else None
            if cursor is None:
                continue
            if await asyncio.to_thread(_is_orphaned, root, purpose, address, cursor):
                deleted += await pruning.delete_cursor(store, stream, saved_before)
    return deleted


async def _delete_if_unused(segment: _Segment, while_closed: WhileClosed, *, is_old: bool) -> bool:
    if segment.address is None or segment.is_parsed:
        # A recent spool with no cursor belongs to a console whose first cursor is on its way.
        claim: AbstractAsyncContextManager[bool] = nullcontext(segment.is_parsed or is_old)
    else:
        claim = while_closed(segment.address)
    async with claim as is_unused:
        if is_unused:
            await asyncio.to_thread(delete_segment, segment.path)
    return is_unused


def _list_segments(root: Path, saved: Mapping[str, Cursor]) -> list[_Segment]:
    owners: dict[Path, tuple[str | None, int]] = {}
    for stream, cursor in saved.items():
        purpose, address = CursorKey.parse(stream)
        if purpose == "spool":
            owners[spool_folder(root, address)] = address, cursor.offset
    return sorted(
        segment
        for folder in root.glob("*")
        for segment in _describe_segments(folder, *owners.get(folder, (None, 0)))
    )


def _describe_segments(folder: Path, address: str | None, parsed_to: int) -> Iterator[_Segment]:
    paths = segments_in(folder)
    for path in paths or [folder / STATUS_FILE]:  # A log file that has gone leaves only that.
        with suppress(OSError):  # The spool drops segments too.
            stat = path.stat()
            is_parsed = path in paths[:-1] and int(path.stem) + stat.st_size <= parsed_to
            yield _Segment(stat.st_mtime, path, stat.st_size, address, is_parsed)


def _is_orphaned(root: Path, purpose: str, address: str, cursor: Cursor) -> bool:
    """Whether the bytes that a cursor is a place in are gone."""
    if purpose == "direct":
        return address.startswith("/") and not os.path.lexists(address)
    if purpose == "spool":  # One with a bookmark is also a place in a journal, say.
        return cursor.bookmark is None and not spool_folder(root, address).exists()
    return False
