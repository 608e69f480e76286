"""Follows a log file through growth, rotation, truncation and restarts of the daemon.

Rotation continues the stream, so a report that straddles two files stays whole. Truncation or
replacement starts a new generation, so a crash at the same offset is a new crash.
"""

import asyncio
import json
import math
import os
from pathlib import Path

from aiofiles.os import wrap

from oopswatch.sources.base import Console, ReplayableStream
from oopswatch.sources.handover import Handover
from oopswatch.sources.logfile import READ_BYTES, LogFile, Part, Reading, find_rotated
from oopswatch.sources.watcher import POLL_S, Changes

SUCCESSOR_WAIT_S = 2.0
"""How long a renamed file's name may stay unused before the file is taken to be gone."""

_open = wrap(LogFile)
_seek = wrap(LogFile.seek)
_read = wrap(LogFile.read)
_is_original_of = wrap(LogFile.is_original_of)
_find_rotated = wrap(find_rotated)


class FileFollower:
    """Feeds one path's successive files to a stream."""

    def __init__(
        self, path: Path, console: Console, stream: ReplayableStream, handover: Handover
    ) -> None:
        self._path, self._console, self._stream = path, console, stream
        self._handover = handover
        self._parts = [Part(*part) for part in json.loads(stream.saved_bookmark or "[]")]
        """The files that the stream has come from since its cursor, the current one last."""
        stream.start(self._bookmark_at)

    async def follow(self, *, skip_history: bool) -> None:
        """Read until the path leads nowhere, and raise the error that says so."""
        renamed = False
        try:
            with self._console.watcher.watch(self._path) as changes:
                while True:
                    with (
                        await _open(self._path) as file,
                        self._handover.reading(file, self._console.name) as read_elsewhere,
                    ):
                        if read_elsewhere and await _is_original_of(file, read_elsewhere):
                            await self._begin(file, read_elsewhere.length)
                        elif self._parts:
                            await self._resume(file, renamed)
                        else:
                            await self._begin(file, file.stat.st_size if skip_history else 0)
                        self._console.set_state("up")
                        if renamed := await self._tail(file, changes):
                            self._handover.leave_renamed(file)
        except Exception:
            self._stream.end_input()
            raise

    def _bookmark_at(self, offset: int) -> str:
        while len(self._parts) > 1 and self._parts[0].start + self._parts[0].length <= offset:
            del self._parts[0]
        return json.dumps(self._parts)

    async def _begin(self, file: LogFile, position: int) -> None:
        await _seek(file, position)
        # The old generation's last crashes are saved with the new generation's cursor.
        self._stream.next_generation(position)
        self._parts = [file.part(0)]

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
        await self._stream.feed(reading.data)
        return reading

    async def _tail(self, file: LogFile, changes: Changes) -> bool:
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
            if len(reading.data) == READ_BYTES:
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
