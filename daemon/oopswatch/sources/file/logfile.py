"""One log file on disk: reading it, recognising it again, and finding where rotation put it.

Everything here blocks, and is called in a thread.
"""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from oopswatch.logfiles import formats

READ_BYTES = 128 * 1024
"""Large enough to hide the trip to a thread; small enough for 1,000 files to catch up at once."""

FAR_BEHIND_BYTES = 128 * 1024 * 1024
FAR_BEHIND_READ_BYTES = 2 * 1024 * 1024
"""Few files are ever so far behind, so those may be read in larger pieces."""

TAIL_BYTES = 4096
"""A file is recognised by the bytes just before the position reached. Its first bytes would not
do, as every boot starts with the same banner, and nor would its inode, which truncation keeps."""

COMPRESSED = "A compressed file is not followed; read it with `oopswatch parse`"
_WIDE = "A file in UTF-16 or UTF-32 is not followed; write it as UTF-8, or use `oopswatch parse`"

_ROTATION = r"(?:\.\d{1,3}|\.old|[.-]\d{4}-?\d\d-?\d\d[-_\d]{0,32})"
_ROTATED = re.compile(rf"(?P<live>.+?){_ROTATION}")
_ROTATED_BEFORE_EXTENSION = re.compile(rf"(?P<stem>.+?){_ROTATION}(?P<extension>\.\w+)")
_COMPRESSIONS = ("gz", "xz", "zst", "bz2", "lz4")


class Segment(NamedTuple):
    """One file's part of a stream. A stream goes on from file to file as its log is rotated."""

    start: int
    """The stream offset of the file's first byte."""
    inode: int
    length: int = 0
    """How far into the file has been read."""
    tail_crc: int = 0
    mtime_ns: int = 0

    @property
    def end(self) -> int:
        """The stream offset after the last byte read."""
        return self.start + self.length


class FileBookmark(NamedTuple):
    """What is saved with a file's cursor."""

    segments: list[Segment]
    """The files that the stream has come from since the cursor, the current one last."""
    open_report: bytes = b""
    """The text from the cursor on, if the daemon stopped before a crash in it was emitted."""

    @classmethod
    def load(cls, saved: str | None) -> Self:
        """Parse the result of `dump`."""
        items = msgspec.json.decode(saved or "[]", type=list[Segment | str])
        open_report = "".join(each for each in items if isinstance(each, str)).encode("latin-1")
        return cls([each for each in items if isinstance(each, Segment)], open_report)

    def dump(self) -> str:
        """A JSON list of the segments, and then any open report as a string."""
        open_report = [self.open_report.decode("latin-1")] if self.open_report else []
        return msgspec.json.encode([*self.segments, *open_report]).decode()


class ReadResult(NamedTuple):
    """The outcome of one read."""

    data: bytes
    truncated: bool
    at_path: os.stat_result | None
    """What the file's name refers to now."""


class LogFile:
    """An open file, and a position in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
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
        """Whether much was left to read at the last read. This does not block."""
        return self.stat.st_size - self.position > FAR_BEHIND_BYTES

    def why_unreadable(self) -> str | None:
        """Why the file's first bytes show that no crash would be seen in it, whatever its name."""
        name = formats.format_of(os.pread(self._file.fileno(), formats.HEAD_BYTES, 0))
        if name in _COMPRESSIONS:
            return COMPRESSED
        return _WIDE if name in formats.WIDE_TEXT else None

    def seek(self, position: int) -> None:
        """Go on from `position`."""
        self.position, self._tail = position, self.text_before(position)

    def read(self) -> ReadResult:
        """The next bytes, unless those before them are no longer the ones that were read."""
        # First, so that once a successor is seen, this read has all that came before it.
        at_path = _stat(self.path)
        if self.position == 0:
            self._skip_hole()
        stat = os.fstat(self._file.fileno())
        size = FAR_BEHIND_READ_BYTES if self.is_far_behind else READ_BYTES
        data = os.pread(self._file.fileno(), size, self.position)
        # Checked afterwards, so that a truncation in between is seen too.
        if self.text_before(self.position, len(self._tail)) != self._tail:
            return ReadResult(b"", True, at_path)
        self.stat, self._tail = stat, (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        self.position += len(data)
        return ReadResult(data, False, at_path)

    def read_ahead(self) -> None:
        """Get the next bytes off the disk, so that `read` need not wait for it."""
        os.pread(self._file.fileno(), FAR_BEHIND_READ_BYTES, self.position)

    def text_before(self, position: int, most: int = TAIL_BYTES) -> bytes:
        """The bytes that end at `position`."""
        size = min(position, most)
        return os.pread(self._file.fileno(), size, position - size)

    def segment(self, start: int) -> Segment:
        """Describe what has been read so far, for a file that begins at stream offset `start`."""
        crc = zlib.crc32(self._tail)
        return Segment(start, self.stat.st_ino, self.position, crc, self.stat.st_mtime_ns)

    def is_original_of(self, segment: Segment) -> bool:
        """Whether this is the file that `segment` was read from, and it has at most grown since."""
        return self.stat.st_ino == segment.inode and self._contains(segment)

    def is_copy_of(self, segment: Segment) -> bool:
        """Whether this is a copy made after `segment` was read, not the log of a similar boot."""
        is_later = self.stat.st_mtime_ns >= segment.mtime_ns
        return segment.length > 0 and is_later and self._contains(segment)

    def is_start_of(self, other: Path) -> bool:
        """Whether the file at `other` has this one's last bytes, at the same position."""
        self.refresh()
        tail = self.text_before(self.stat.st_size)
        with suppress(OSError), LogFile(other) as file:
            return bool(tail) and file.text_before(self.stat.st_size) == tail
        return False

    def refresh(self) -> None:
        """Bring `stat` up to date."""
        self.stat = os.fstat(self._file.fileno())

    def _contains(self, segment: Segment) -> bool:
        tail = self.text_before(segment.length)
        return len(tail) == min(segment.length, TAIL_BYTES) and zlib.crc32(tail) == segment.tail_crc

    def _skip_hole(self) -> None:
        """Skip the NULs left by a writer without O_APPEND, which keeps its offset on truncation."""
        fd = self._file.fileno()
        if os.pread(fd, 1, 0) == b"\0":
            with suppress(OSError):  # Nothing but a hole so far.
                start = os.lseek(fd, 0, os.SEEK_DATA)
                block = os.pread(fd, READ_BYTES, start)
                self.seek(start + len(block) - len(block.lstrip(b"\0")))


def is_compressed(name: str) -> bool:
    """Whether this is the name of a compressed file."""
    return Path(name).suffix[1:] in _COMPRESSIONS


def rotated_from(name: str) -> str | None:
    """`vm.log` for `vm.log.1`, `vm.log-20260131` or `vm.log.old`; None for other names."""
    match = _ROTATED.fullmatch(name)
    return match["live"] if match else None


def possible_original(path: Path) -> Path | None:
    """`vm.log` for `vm.1.log` or `vm-20260131.log`, as logrotate's `extension` names them."""
    match = _ROTATED_BEFORE_EXTENSION.fullmatch(path.name)
    return path.with_name(match["stem"] + match["extension"]) if match else None


def find_rotated(path: Path, segment: Segment) -> list[Path]:
    """The rotated file that holds `segment`, then any that were rotated after it, oldest first."""
    by_age = _rotated_files(path)
    for index, candidate in enumerate(by_age):
        with suppress(OSError), LogFile(candidate) as file:
            if file.is_original_of(segment) or file.is_copy_of(segment):
                return by_age[index:]
    return []


def find_unseen_copies(log: LogFile, segments: list[Segment]) -> list[Path]:
    """The copies that copytruncate made of a log since its last, empty segment, oldest first.

    No text was read by which to recognise them, so they are known by their times. That would also
    fit the log's renamed predecessor, if it was still written to, and a copy with no truncation.
    """
    *earlier, empty = segments
    log.refresh()
    if log.stat.st_mtime_ns == empty.mtime_ns:
        return []
    copies = []
    for candidate in _rotated_files(log.path):
        with suppress(OSError), LogFile(candidate) as file:
            if (
                empty.mtime_ns < file.stat.st_mtime_ns <= log.stat.st_mtime_ns
                and not os.path.samestat(file.stat, log.stat)
                and not any(map(file.is_original_of, earlier))
                and not file.is_start_of(log.path)
            ):
                copies.append(candidate)
    return copies


def _rotated_files(path: Path) -> list[Path]:
    """The uncompressed rotated files of the log at `path`, oldest first."""
    try:
        names = [name for name in os.listdir(path.parent) if name.startswith(path.name)]  # noqa: PTH208
    except (FileNotFoundError, PermissionError):  # An open log outlives access to its folder.
        return []
    rotated = (path.with_name(name) for name in names if rotated_from(name) == path.name)
    stats = {each: stat for each in rotated if (stat := _stat(each)) and each.is_file()}
    # Timestamps are coarse. Among equals, a higher number was rotated earlier.
    ages = {each: (-stat.st_mtime_ns, len(each.name), each.name) for each, stat in stats.items()}
    return sorted(ages, key=ages.__getitem__, reverse=True)


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None
