"""One log file on disk: reading it, recognising it again, and finding where rotation put it.

Everything here blocks, and is called through aiofiles' thread pool.
"""

import json
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

READ_BYTES = 128 * 1024
"""Large enough to hide the trip to a thread; small enough for 1,000 files to catch up at once."""

FAR_BEHIND_BYTES = 128 * 1024 * 1024
FAR_BEHIND_READ_BYTES = 2 * 1024 * 1024
"""Few files are ever so far behind, so those may be read in larger pieces."""

TAIL_BYTES = 4096
"""A file is known by the bytes just before the place reached. Its first bytes would not do, as
every boot starts with the same banner, and nor would its inode, which truncation keeps."""

_ROTATED = re.compile(r"(?P<live>.+?)(\.\d{1,3}|\.old|[.-]\d{4}-?\d\d-?\d\d[-_\d]{0,32})")
_COMPRESSED = (".gz", ".xz", ".zst", ".bz2", ".lz4")


class Part(NamedTuple):
    """One file's share of a stream. A stream goes on from file to file as its log is rotated."""

    start: int
    """The stream offset of the file's first byte."""
    inode: int
    length: int = 0
    """How far into the file has been read."""
    tail_crc: int = 0
    mtime_ns: int = 0


class Bookmark(NamedTuple):
    """What is saved with a file's cursor."""

    parts: list[Part]
    """The files that the stream has come from since the cursor, the current one last."""
    last_words: bytes = b""
    """The text from the cursor on, if the daemon stopped with a crash in it yet to be told."""

    @classmethod
    def load(cls, saved: str | None) -> Self:
        """From what `dump` made: a list of parts, and then any last words as a string."""
        items = json.loads(saved or "[]")
        last_words = items.pop() if items and isinstance(items[-1], str) else ""
        return cls([Part(*each) for each in items], last_words.encode("latin-1"))

    def dump(self) -> str:
        """As text."""
        last_words = [self.last_words.decode("latin-1")] if self.last_words else []
        return json.dumps([*self.parts, *last_words])


class Reading(NamedTuple):
    """The outcome of one look at a file."""

    data: bytes
    truncated: bool
    at_path: os.stat_result | None
    """What the file's name refers to now."""


class LogFile:
    """An open file, and a place in it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("rb", buffering=0)
        self._tail = b""
        self.position = 0
        self.stat = os.fstat(self._file.fileno())
        """As of the last read that found the file intact."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def is_far_behind(self) -> bool:
        """As of the last read. This does not block."""
        return self.stat.st_size - self.position > FAR_BEHIND_BYTES

    def seek(self, position: int) -> None:
        """Go on from `position`."""
        self.position, self._tail = position, self.text_before(position)

    def read(self) -> Reading:
        """The next bytes, unless those before them are no longer the ones that were read."""
        # First, so that once a successor is seen, this read has all that came before it.
        at_path = _stat(self._path)
        if self.position == 0:
            self._skip_hole()
        stat = os.fstat(self._file.fileno())
        size = FAR_BEHIND_READ_BYTES if self.is_far_behind else READ_BYTES
        data = os.pread(self._file.fileno(), size, self.position)
        # Checked afterwards, so that a truncation in between is seen too.
        if self.text_before(self.position, len(self._tail)) != self._tail:
            return Reading(b"", True, at_path)
        self.stat, self._tail = stat, (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        self.position += len(data)
        return Reading(data, False, at_path)

    def cache_next(self) -> None:
        """Get the next bytes off the disk, so that `read` need not wait for it."""
        os.pread(self._file.fileno(), FAR_BEHIND_READ_BYTES, self.position)

    def text_before(self, position: int, most: int = TAIL_BYTES) -> bytes:
        """The bytes that end at `position`."""
        size = min(position, most)
        return os.pread(self._file.fileno(), size, position - size)

    def part(self, start: int) -> Part:
        """What has been read so far."""
        crc = zlib.crc32(self._tail)
        return Part(start, self.stat.st_ino, self.position, crc, self.stat.st_mtime_ns)

    def is_original_of(self, part: Part) -> bool:
        """Whether this is the file that `part` was read from, and it has at most grown since."""
        return self.stat.st_ino == part.inode and self._contains(part)

    def is_copy_of(self, part: Part) -> bool:
        """Whether this is a copy made after `part` was read, not the log of a similar boot."""
        return part.length > 0 and self.stat.st_mtime_ns >= part.mtime_ns and self._contains(part)

    def _contains(self, part: Part) -> bool:
        tail = self.text_before(part.length)
        return len(tail) == min(part.length, TAIL_BYTES) and zlib.crc32(tail) == part.tail_crc

    def _skip_hole(self) -> None:
        """After copytruncate, a writer without O_APPEND goes on at its old offset, behind NULs."""
        fd = self._file.fileno()
        if os.pread(fd, 1, 0) == b"\0":
            with suppress(OSError):  # Nothing but a hole so far.
                start = os.lseek(fd, 0, os.SEEK_DATA)
                block = os.pread(fd, READ_BYTES, start)
                self.seek(start + len(block) - len(block.lstrip(b"\0")))


def is_compressed(name: str) -> bool:
    """Whether this names a file that cannot be followed as text."""
    return name.endswith(_COMPRESSED)


def rotated_from(name: str) -> str | None:
    """`vm.log` for `vm.log.1`, `vm.log-20260131` or `vm.log.old`; None for other names."""
    match = _ROTATED.fullmatch(name)
    return match["live"] if match else None


def find_rotated(path: Path, part: Part) -> list[Path]:
    """The rotated file that holds `part`, then any that were rotated after it, oldest first."""
    names = (name for name in os.listdir(path.parent) if rotated_from(name) == path.name)  # noqa: PTH208
    stats = {each: stat for each in map(path.with_name, names) if (stat := _stat(each))}
    by_age = sorted(
        (each for each in stats if each.is_file()),
        # Timestamps are coarse. Among equals, a higher number was rotated earlier.
        key=lambda each: (-stats[each].st_mtime_ns, len(each.name), each.name),
    )[::-1]
    for index, candidate in enumerate(by_age):
        with suppress(OSError), LogFile(candidate) as file:
            if file.is_original_of(part) or file.is_copy_of(part):
                return by_age[index:]
    return []


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None
