"""Follows a log file through growth, rotation, truncation and restarts of the daemon.

Rotation continues the stream, so a report that straddles two files stays whole. Truncation or
replacement starts a new generation, so a crash at the same offset is a new crash.
"""

import asyncio
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from oopswatch.sources.base import Console, Refused, ReplayableStream
from oopswatch.sources.file import logfile
from oopswatch.sources.file.logfile import FileBookmark, LogFile, ReadResult, Segment
from oopswatch.sources.file.renames import RenameTracker, ResumePoint
from oopswatch.sources.threads import in_thread
from oopswatch.sources.watcher import POLL_S, PathChanges

SUCCESSOR_WAIT_S = 2.0
"""How long a renamed file's name may stay unused before the file is taken to be gone."""

TRUNCATION_WAIT_S = 5.0
"""How long logrotate may take from the end of a copy to the truncation of the original."""

COPY_POLL_S = 0.1

MAX_OPEN_REPORT_BYTES = 256 * 1024
"""Text saved at a stop: several of the longest reports, with the chatter among them."""


class FileFollower:
    """Feeds the successive files at one path to a stream."""

    _stream: ReplayableStream

    def __init__(self, path: Path, console: Console, renames: RenameTracker) -> None:
        self._path, self._console = path, console
        self._renames, self._clock = renames, console.clock

    async def open(self) -> Self:
        """Open the console's stream, and take up its saved bookmark."""
        self._stream = await self._console.replayable(self._bookmark_at)
        self._segments, self._open_report = FileBookmark.load(self._stream.bookmark)
        self._open_report_end = self._stream.offset + len(self._open_report)
        return self

    async def follow(self, *, skip_history: bool) -> None:
        """Read until the path leads to no file, and raise the error that says so."""
        renamed = False
        try:
            await self._stream.feed(self._open_report_from(self._stream.offset))
            with self._console.watcher.watch(self._path) as changes:
                while True:
                    with (
                        await in_thread(LogFile, self._path) as file,
                        self._renames.claim(file, self._console.name) as points,
                    ):
                        await _refuse_unreadable(file)
                        if (position := await self._read_elsewhere(file, points)) is not None:
                            await self._begin(file, position)
                        elif self._segments:
                            await self._resume(file, renamed)
                        else:
                            await self._begin(file, file.stat.st_size if skip_history else 0)
                        self._renames.note_read(self._path, self._segments[-1])
                        self._console.set_state("up")
                        try:
                            renamed = await self._tail(file, changes)
                        except asyncio.CancelledError:
                            self._save_open_report(file)
                            raise
                        if renamed:
                            self._renames.note_renamed(file)
        except Exception:
            self._stream.end_input()
            raise

    def _bookmark_at(self, offset: int) -> str:
        segments = self._segments
        keep = 2 if segments and not segments[-1].length else 1  # For `_read_unseen_copies`.
        while len(segments) > keep and segments[0].end <= offset:
            del segments[0]
        return FileBookmark(segments, self._open_report_from(offset)).dump()

    def _open_report_from(self, offset: int) -> bytes:
        size = self._open_report_end - offset
        return self._open_report[-size:] if 0 < size <= len(self._open_report) else b""

    def _save_open_report(self, file: LogFile) -> None:
        """Put an unfinished report into the bookmark, as the file may be gone by the next run.

        Emitting it now could announce half a report under the wrong title.
        """
        if self._stream.deadline is None:
            return
        end, segment = self._stream.offset, self._segments[-1]
        with suppress(OSError):  # These reads block, but they are of cached bytes, and made once.
            text = file.text_before(end - segment.start, MAX_OPEN_REPORT_BYTES)
            if file.is_original_of(segment):
                self._open_report, self._open_report_end = text, end

    async def _read_elsewhere(self, file: LogFile, points: list[ResumePoint]) -> int | None:
        """How far the file's text was read under another name. None if it was not."""
        for position, segment in points:
            if await in_thread(file.is_original_of, segment):
                return None if segment in self._segments else position
        original = logfile.possible_original(self._path)
        if not (original and self._console.discovered):
            return None
        for latest in self._segments[-1:]:
            if await in_thread(file.is_original_of, latest):
                return None
        return await self._read_in_original(file, original)

    async def _read_in_original(self, file: LogFile, original: Path) -> int | None:
        """How far the text was read in `original`, if the file is a copy that logrotate made.

        `vm.1.log` may as well be another guest's log as a copy of `vm.log`, so its text decides.
        """
        size, grew_at = -1, self._clock.monotonic()
        while await in_thread(file.is_start_of, original):
            if file.stat.st_size > size:
                size, grew_at = file.stat.st_size, self._clock.monotonic()
            elif self._clock.monotonic() - grew_at > TRUNCATION_WAIT_S:
                return None
            await self._clock.sleep(COPY_POLL_S)
        for position, segment in self._renames.points_in_copy_of(original):
            if position <= file.stat.st_size and await in_thread(file.is_copy_of, segment):
                return position
        return None

    async def _begin(self, file: LogFile, position: int) -> None:
        await in_thread(file.seek, position)
        # The old generation's last crashes are saved with the new generation's cursor.
        self._stream.skip_to(position, replaced=True)
        self._segments, self._open_report = [file.segment(0)], b""

    async def _resume(self, file: LogFile, renamed: bool) -> None:
        """Read whatever lies between the stream's offset and `file`, and go on in `file`."""
        *earlier, last = self._segments
        for segment in earlier:
            await self._reread(segment)
        if await in_thread(file.is_original_of, last):
            await in_thread(file.seek, self._stream.offset - last.start)
        elif await self._finish_rotated(last, file) or renamed:
            self._append(file)
        else:
            await self._begin(file, 0)

    async def _reread(self, segment: Segment) -> None:
        """After a restart, read from the cursor to the end of a file that had been finished."""
        end = segment.end
        if self._stream.offset < end and (
            found := await in_thread(logfile.find_rotated, self._path, segment)
        ):
            with await in_thread(LogFile, found[0]) as file:
                await in_thread(file.seek, self._stream.offset - segment.start)
                while self._stream.offset < end and (data := (await in_thread(file.read)).data):
                    await self._stream.feed(data[: end - self._stream.offset])
        if self._stream.offset < end:
            self._stream.skip_to(end, replaced=False)

    async def _finish_rotated(self, segment: Segment, current: LogFile) -> bool:
        """Read the rest of the segment's file and any rotated after it. False if it is gone."""
        found = await in_thread(logfile.find_rotated, self._path, segment)
        for index, path in enumerate(found):
            with await in_thread(LogFile, path) as file:
                if os.path.samestat(file.stat, current.stat):  # Rotated again meanwhile.
                    break
                if index == 0:
                    await in_thread(file.seek, self._stream.offset - segment.start)
                else:
                    self._append(file)
                await self._read_to_end(file)
        return bool(found)

    async def _read_unseen_copies(self, file: LogFile) -> None:
        """Read what copytruncate moved out of a file since it was last seen, empty."""
        copies = await in_thread(logfile.find_unseen_copies, file, list(self._segments))
        for path in copies:
            with await in_thread(LogFile, path) as copy:
                self._append(copy)
                await self._read_to_end(copy)
        if copies:
            self._append(file)

    def _append(self, file: LogFile) -> None:
        self._segments.append(file.segment(self._stream.offset))

    async def _read_to_end(self, file: LogFile) -> None:
        while (await self._advance(file)).data:
            pass

    async def _advance(self, file: LogFile) -> ReadResult:
        result = await in_thread(file.read)
        if result.data and file.position >= self._segments[-1].length:
            start = self._stream.offset + len(result.data) - file.position
            self._segments[-1] = file.segment(start)
            self._renames.note_read(self._path, self._segments[-1])
        feeding = self._stream.feed(result.data, file.stat.st_mtime if file.stat.st_size else None)
        await (asyncio.gather(_try_to_read_ahead(file), feeding) if file.is_far_behind else feeding)
        return result

    async def _tail(self, file: LogFile, changes: PathChanges) -> bool:
        """Read `file` while it is the one being written. True if it was then renamed."""
        named_at = self._clock.monotonic()
        while True:
            asked_at = self._clock.monotonic()
            if was_empty := not self._segments[-1].length:
                await self._read_unseen_copies(file)
            result = await self._advance(file)
            if was_empty and result.data:
                await _refuse_unreadable(file)
            if result.truncated:
                self._renames.note_truncated(file)
                self._forget_inode()
                await self._count_unread(file)
                return False
            if len(result.data) >= logfile.READ_BYTES:
                continue
            successor = result.at_path
            is_named = successor is not None and os.path.samestat(successor, file.stat)
            if not is_named and not file.stat.st_nlink:
                self._forget_inode()
                return False
            if not is_named and (
                successor.st_size if successor else asked_at - named_at >= SUCCESSOR_WAIT_S
            ):
                return True
            self._stream.silent_until(asked_at)
            if is_named:
                await changes.wait(self._stream.deadline)
                named_at = self._clock.monotonic()
            else:  # The writer goes on in the renamed file until it reopens its log.
                await changes.wait(min(self._stream.deadline or math.inf, asked_at + POLL_S))

    def _forget_inode(self) -> None:
        """Take whatever is next found under this inode for a new file, even if it is identical."""
        self._segments[-1] = self._segments[-1]._replace(inode=0)

    async def _count_unread(self, file: LogFile) -> None:
        unread = file.stat.st_size - file.position
        if unread > 0 and not await in_thread(logfile.find_rotated, self._path, self._segments[-1]):
            self._console.lost("file_truncated", unread)


async def _refuse_unreadable(file: LogFile) -> None:
    if reason := await in_thread(file.why_unreadable):
        raise Refused(reason)


async def _try_to_read_ahead(file: LogFile) -> None:
    # An error here would restart the follower while a piece is still being fed, which would then
    # be counted twice. An error that matters comes again in the next read.
    with suppress(Exception):
        await in_thread(file.read_ahead)
