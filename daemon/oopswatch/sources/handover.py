"""Keeps a glob from reading one file under two names: after a rename, or through a link."""

from collections.abc import Iterator
from contextlib import contextmanager

from oopswatch.sources.base import Disconnected
from oopswatch.sources.logfile import LogFile, Part

MAX_RENAMED = 1000
"""A renamed file is taken up under its new name within seconds, or else never."""


class Handover:
    """Which files the consoles of one glob are reading, and where they left renamed ones."""

    def __init__(self) -> None:
        self._readers: dict[tuple[int, int], str] = {}
        self._renamed: dict[tuple[int, int], Part] = {}

    @contextmanager
    def reading(self, file: LogFile, console: str) -> Iterator[Part | None]:
        """Be the file's only reader. Yields what was read of it under another name."""
        key = _identity(file)
        if key in self._readers:
            raise Disconnected(f"Is the same file as {self._readers[key]}")
        self._readers[key] = console
        try:
            yield self._renamed.pop(key, None)
        finally:
            del self._readers[key]

    def leave_renamed(self, file: LogFile) -> None:
        """Let whoever finds the file under its new name go on from here."""
        self._renamed[_identity(file)] = file.part(0)
        if len(self._renamed) > MAX_RENAMED:
            del self._renamed[next(iter(self._renamed))]


def _identity(file: LogFile) -> tuple[int, int]:
    return file.stat.st_dev, file.stat.st_ino
