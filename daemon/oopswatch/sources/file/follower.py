"""Follows a log file through growth, rotation, truncation and restarts of the daemon.

Rotation continues the stream, so a report that straddles two files stays whole. Truncation or
replacement starts a new generation, so a crash at the same offset is a new crash.
"""

import asyncio
import math
import os
from contextlib import suppress
from pathlib import Path

from aiofiles.os import wrap

from oopswatch.sources.base import Console, ReplayableStream
from oopswatch.sources.file.logfile import (
    READ_BYTES,
    Bookmark,
    LogFile,
    Part,
    Reading,
    find_rotated,
)
from oopswatch.sources.file.renames import Handover, Left
from oopswatch.sources.watcher import POLL_S, PathChanges

SUCCESSOR_WAIT_S = 2.0
"""How long a renamed file's name may stay unused before the file is taken to be gone."""

MAX_LAST_WORDS_BYTES = 256 * 1024
"""Several of the longest reports, with the chatter among them."""

_open = wrap(LogFile)
_seek = wrap(LogFile.seek)
_read = wrap(LogFile.read)
_cache_next = wrap(LogFile.cache_next)
_is_original_of = wrap(LogFile.is_original_of)
_find_rotated = wrap(find_rotated)


class FileFollower:
    """Feeds one path's successive files to a stream."""

    def __init__(
        self, path: Path, console: Console, stream: ReplayableStream, handover: Handover
    ) -> None:
        self._path, self._console, self._stream = path, console, stream
        self._handover = handover
        self._parts, self._last_words = Bookmark.load(stream.saved_bookmark)
        self._last_words_end = stream.offset + len(self._last_words)
        stream.start(self._bookmark_at)

    async def follow(self, *, skip_history: bool) -> None:
        """Read until the path leads nowhere, and raise the error that says so."""
        renamed = False
        try:
            await self._stream.feed(self._last_words_from(self._stream.offset))
            with self._console.watcher.watch(self._path) as changes:
                while True:
                    with (
                        await _open(self._path) as file,
                        self._handover.reading(file, self._console.name) as places,
                    ):
                        if (position := await self._left_elsewhere(file, places)) is not None:
                            await self._begin(file, position)
                        elif self._parts:
                            await self._resume(file, renamed)
                        else:
                            await self._begin(file, file.stat.st_size if skip_history else 0)
                        self._console.set_state("up")
                        try:
                            renamed = await self._tail(file, changes)
                        except asyncio.CancelledError:
                            self._keep_last_words(file)
                            raise
                        if renamed:
                            self._handover.leave_renamed(file)
        except Exception:
            self._stream.end_input()
            raise

    def _bookmark_at(self, offset: int) -> str:
        while len(self._parts) > 1 and self._parts[0].start + self._parts[0].length <= offset:
            del self._parts[0]
        return Bookmark(self._parts, self._last_words_from(offset)).dump()

    def _last_words_from(self, offset: int) -> bytes:
        size = self._last_words_end - offset
        return self._last_words[-size:] if 0 < size <= len(self._last_words) else b""

    def _keep_last_words(self, file: LogFile) -> None:
        """An open report is left for the next run, by when the file may have been truncated.

        To tell it now could announce half a report under the wrong title.
        """
        if self._stream.deadline is None:
            return
        end, part = self._stream.offset, self._parts[-1]
        with suppress(OSError):  # These reads block, but only just read bytes, and only once.
            text = file.text_before(end - part.start, MAX_LAST_WORDS_BYTES)
            if file.is_original_of(part):
                self._last_words, self._last_words_end = text, end
                self._stream.save_bookmark()

    async def _left_elsewhere(self, file: LogFile, places: list[Left]) -> int | None:
        """Where to go on with a file that was last read under another name."""
        for part, position in places:
            if await _is_original_of(file, part):
                return None if part in self._parts else position
        return None

    async def _begin(self, file: LogFile, position: int) -> None:
        await _seek(file, position)
        # The old generation's last crashes are saved with the new generation's cursor.
        self._stream.next_generation(position)
        self._parts, self._last_words = [file.part(0)], b""

    async def _resume(self, file: LogFile, renamed: bool) -> None:
        """Read whatever lies between the stream's offset and `file`, then take up `file`."""
        *earlier, last = self._parts
        for part in earlier:
            await self._reread(part)
        if await _is_original_of(file, last):
            await _seek(file, self._stream.offset - last.start)
        elif await self._finish_rotated(last, file) or renamed:
            self._append(file)
        else:
            await self._begin(file, 0)

    async def _reread(self, part: Part) -> None:
        """After a restart, go over the end of a file that had been read in full."""
        end = part.start + part.length
        if self._stream.offset < end and (found := await _find_rotated(self._path, part)):
            with await _open(found[0]) as file:
                await _seek(file, self._stream.offset - part.start)
                while self._stream.offset < end and (data := (await _read(file)).data):
                    await self._stream.feed(data[: end - self._stream.offset])
        if self._stream.offset < end:
            self._stream.end_input(resume_at=end)

    async def _finish_rotated(self, part: Part, current: LogFile) -> bool:
        """Read the rest of `part` and any files rotated after it; False if it is nowhere."""
        found = await _find_rotated(self._path, part)
        for index, path in enumerate(found):
            with await _open(path) as file:
                if os.path.samestat(file.stat, current.stat):  # Rotated again meanwhile.
                    break
                if index == 0:
                    await _seek(file, self._stream.offset - part.start)
                else:
                    self._append(file)
                while (await self._advance(file)).data:
                    pass
        return bool(found)

    def _append(self, file: LogFile) -> None:
        self._parts.append(file.part(self._stream.offset))

    async def _advance(self, file: LogFile) -> Reading:
        reading: Reading = await _read(file)
        if reading.data and file.position >= self._parts[-1].length:
            self._parts[-1] = file.part(self._stream.offset + len(reading.data) - file.position)
        if file.is_far_behind:
            await asyncio.gather(_try_to_cache_next(file), self._stream.feed(reading.data))
        else:
            await self._stream.feed(reading.data)
        return reading

    async def _tail(self, file: LogFile, changes: PathChanges) -> bool:
        """Read `file` while it is the one being written. True if it was then renamed away."""
        loop = asyncio.get_running_loop()
        named_at = loop.time()
        while True:
            asked_at = loop.time()
            reading = await self._advance(file)
            if reading.truncated:
                self._disown_inode()
                await self._count_unread(file)
                return False
            if len(reading.data) >= READ_BYTES:
                continue
            successor = reading.at_path
            is_named = successor is not None and os.path.samestat(successor, file.stat)
            if not is_named and not file.stat.st_nlink:
                self._disown_inode()
                return False
            if not is_named and (
                successor.st_size if successor else asked_at - named_at >= SUCCESSOR_WAIT_S
            ):
                return True
            self._stream.silent_until(asked_at)
            if is_named:
                await changes.wait(self._stream.deadline)
                named_at = loop.time()
            else:  # The writer goes on with the renamed file until it is told to reopen.
                await changes.wait(min(self._stream.deadline or math.inf, asked_at + POLL_S))

    def _disown_inode(self) -> None:
        """Whatever is next found under this inode is new, even if it reads the same."""
        self._parts[-1] = self._parts[-1]._replace(inode=0)

    async def _count_unread(self, file: LogFile) -> None:
        unread = file.stat.st_size - file.position
        if unread > 0 and not await _find_rotated(self._path, self._parts[-1]):
            self._console.lost_bytes("file_truncated", unread)


async def _try_to_cache_next(file: LogFile) -> None:
    # An error would have the file retried while this piece is still being fed, and so counted
    # twice. One that matters comes again in the next read.
    with suppress(Exception):
        await _cache_next(file)
