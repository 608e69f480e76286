"""Keeps a glob from reading the same text under two names: after a rename, a copy or a link."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from oopswatch.sources.base import Console, Disconnected
from oopswatch.sources.file.logfile import FileBookmark, LogFile, Segment

MAX_RENAMED = 1000
"""Renamed or truncated files remembered. One is found under its new name in seconds, or never."""

RECENT_READS = 32
"""Reads remembered for each file. A copy lacks what was read between the copying and the
truncation, so it has to be recognised by an earlier read."""


class ResumePoint(NamedTuple):
    """Where to go on in a file that was last read under another name."""

    position: int
    """Every crash before this byte of the file has been emitted."""
    segment: Segment
    """Identifies the file."""


class RenameTracker:
    """Which files the consoles of one glob are reading, and how far they read earlier ones."""

    def __init__(self) -> None:
        self._readers: dict[tuple[int, int], str] = {}
        self._reads: dict[Path, deque[Segment]] = {}
        self._renamed: dict[tuple[int, int], Segment] = {}
        self._truncated: dict[Path, list[Segment]] = {}
        self._saved: list[ResumePoint] | None = None
        self._saved_by_inode: dict[int, list[ResumePoint]] = {}
        """Without the device number, which may change at a reboot."""
        self._loading = asyncio.Lock()

    async def load(self, console: Console) -> None:
        """Load the positions of earlier runs, before any console of this run moves its cursor."""
        async with self._loading:
            if self._saved is not None:
                return
            self._saved = [
                ResumePoint(position, segment)
                for bookmark, offset in await console.saved_bookmarks(of_all=True)
                for segment in FileBookmark.load(bookmark).segments
                if (position := min(segment.length, offset - segment.start)) > 0
            ]
            for point in self._saved:
                self._saved_by_inode.setdefault(point.segment.inode, []).append(point)

    @contextmanager
    def claim(self, file: LogFile, console: str) -> Iterator[list[ResumePoint]]:
        """Be the file's only reader. Yields the points saved for its inode, the furthest first."""
        key = _identity(file)
        if key in self._readers:
            raise Disconnected(f"Is the same file as {self._readers[key]}")
        self._readers[key], self._reads[file.path] = console, deque(maxlen=RECENT_READS)
        points = self._saved_by_inode.pop(file.stat.st_ino, [])
        if segment := self._renamed.pop(key, None):
            points.append(ResumePoint(segment.length, segment))
        try:
            yield sorted(points, reverse=True)
        finally:
            del self._readers[key], self._reads[file.path]

    def note_read(self, path: Path, segment: Segment) -> None:
        """Record how far the claimed file at `path` has been read."""
        self._reads[path].append(segment)

    def note_renamed(self, file: LogFile) -> None:
        """Let the console that finds the file under its new name go on from here."""
        self._renamed[_identity(file)] = file.segment(0)
        if len(self._renamed) > MAX_RENAMED:
            del self._renamed[next(iter(self._renamed))]

    def note_truncated(self, file: LogFile) -> None:
        """Let the console that finds a copy of the file go on from here."""
        self._truncated[file.path] = list(self._reads[file.path])
        if len(self._truncated) > MAX_RENAMED:
            del self._truncated[next(iter(self._truncated))]

    def points_in_copy_of(self, path: Path) -> list[ResumePoint]:
        """Where a copy of the log at `path` may have been read up to, the furthest first."""
        segments = [*self._reads.get(path, ()), *self._truncated.get(path, ())]
        points = [ResumePoint(segment.length, segment) for segment in segments]
        return sorted([*points, *(self._saved or ())], reverse=True)


def _identity(file: LogFile) -> tuple[int, int]:
    return file.stat.st_dev, file.stat.st_ino
