"""Keeps a glob from reading one file under two names: after a rename, or through a link."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from oopswatch.sources.base import Console, Disconnected
from oopswatch.sources.file.logfile import Bookmark, LogFile, Part

MAX_RENAMED = 1000
"""A renamed file is taken up under its new name within seconds, or else never."""

Left = tuple[Part, int]
"""How to recognise a file, and the position in it before which every crash was told."""


class Handover:
    """Which files the consoles of one glob are reading, and where they left renamed ones."""

    def __init__(self) -> None:
        self._readers: dict[tuple[int, int], str] = {}
        self._renamed: dict[tuple[int, int], Part] = {}
        self._saved: dict[int, list[Left]] | None = None
        """By inode, as device numbers do not survive a reboot."""
        self._recalling = asyncio.Lock()

    async def recall(self, console: Console) -> None:
        """Learn where earlier runs left files, before any console of this one moves its cursor."""
        async with self._recalling:
            if self._saved is not None:
                return
            saved: dict[int, list[Left]] = {}
            for bookmark, reached in await console.saved_bookmarks():
                for part in Bookmark.load(bookmark).parts:
                    if (position := min(part.length, reached - part.start)) > 0:
                        saved.setdefault(part.inode, []).append((part, position))
            self._saved = saved

    @contextmanager
    def reading(self, file: LogFile, console: str) -> Iterator[list[Left]]:
        """Be the file's only reader. Yields where it may have been left, the furthest first."""
        key = _identity(file)
        if key in self._readers:
            raise Disconnected(f"Is the same file as {self._readers[key]}")
        self._readers[key] = console
        places = (self._saved or {}).pop(file.stat.st_ino, [])
        if part := self._renamed.pop(key, None):
            places.append((part, part.length))
        try:
            yield sorted(places, key=lambda left: left[1], reverse=True)
        finally:
            del self._readers[key]

    def leave_renamed(self, file: LogFile) -> None:
        """Let whoever finds the file under its new name go on from here."""
        self._renamed[_identity(file)] = file.part(0)
        if len(self._renamed) > MAX_RENAMED:
            del self._renamed[next(iter(self._renamed))]


def _identity(file: LogFile) -> tuple[int, int]:
    return file.stat.st_dev, file.stat.st_ino
