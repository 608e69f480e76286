"""The logs in a file: itself, or what it holds if it is compressed or an archive."""

import codecs
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from io import BufferedReader, FileIO, RawIOBase
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from oopswatch.logfiles.finding import STDIN, File, LeftOut, OnUnread, Unread
from oopswatch.logfiles.formats import HEAD_BYTES, UNSUPPORTED, format_of

if TYPE_CHECKING:
    from oopswatch.logfiles.archives import Member

CHUNK_BYTES = 256 * 1024  # Amortises each call into the parser and still fits the CPU's cache.

MAX_EXPANSION = 500
FREE_EXPANSION_BYTES = 256 * 1024 * 1024
"""A file may grow this many times, plus these bytes. Real logs grow 5 to 50 times."""

MAX_LAYERS = 6
"""Of compression and archiving. A .gz log in a .tar.xz in a .zip has four."""

_EARLIEST_REAL_TIME = 1e9
"""In 2001. Reproducible archives date their files to 1970 or 1980."""

_NOISE = re.compile(rb"(?s)\A\Z|(?:[\x01-\x06\x0e-\x1a\x1c-\x1f].*?){4}")
_TEXT = re.compile(rb"[\t\n\r -~]{32}")
"""Both leave NULs out of account. Random bytes have such a run of text once in 70 TB."""

_OWN_RECORDS = re.compile(
    rb'\s*(?:\[\s*)?\{(?=.*"kind"\s*:)(?=.*"keys"\s*:).*?"title"\s*:.*?"severity"\s*:', re.DOTALL
)
_OWN_JUNIT = re.compile(rb'<\?xml .*?<testsuite name="oopswatch"', re.DOTALL)

OnRead = Callable[[int], None]
"""Takes the number of bytes that were just read from disk or from a pipe."""


class Log(NamedTuple):
    """One log. Its chunks can be read until the next log is asked for."""

    name: str
    """The path as given. An archive is named like a folder: `night.tgz/vm1/console.log`."""
    modified_at: float | None
    """In Unix seconds; None for a pipe."""
    chunks: Iterator[bytes]
    """Decompressed. An error ends them early, so that what came before it still counts."""
    is_named: bool = False
    """Whether it was asked for by its name, and not found in a folder or an archive."""
    member: str = ""
    """Its path within the innermost archive, if it is in one."""

    @property
    def written_by(self) -> datetime | None:
        """A time by which the log had been written; None if the file's date is a placeholder."""
        now = time.time()
        latest = now if self.modified_at is None else min(self.modified_at, now)
        return datetime.fromtimestamp(latest, UTC) if latest > _EARLIEST_REAL_TIME else None


def read_file(
    file: File, on_unread: OnUnread, on_read: OnRead | None = None, *, with_records: bool = False
) -> Iterator[Log]:
    """Yield a file's logs. With `with_records`, a named file may hold a command's JSON instead."""
    path = file.path
    with (
        _reporting(path, on_unread),
        FileIO(0 if path == STDIN else path, closefd=path != STDIN) as raw,
    ):
        status = os.fstat(raw.fileno())
        unpacker = _Unpacker(raw, on_unread, on_read, with_records)
        modified_at = status.st_mtime if stat.S_ISREG(status.st_mode) else None
        yield from unpacker.logs(Log(path, modified_at, unpacker.read(), file.is_named), 0)


class _Unpacker:
    """Takes the layers of compression and archiving off one file, within the limits."""

    def __init__(
        self, file: FileIO, on_unread: OnUnread, on_read: OnRead | None, with_records: bool
    ) -> None:
        self._file, self._on_unread, self._on_read = file, on_unread, on_read
        self._with_records = with_records
        self._room_bytes = FREE_EXPANSION_BYTES

    def read(self) -> Iterator[bytes]:
        while chunk := self._file.read(CHUNK_BYTES):
            self._count(len(chunk))
            yield chunk

    def logs(self, log: Log, layers: int) -> Iterator[Log]:
        if layers > MAX_LAYERS:
            raise OSError(f"is packed over {MAX_LAYERS} times: unpack it first")
        head, log = _peek(log)
        name, wants_records = format_of(head), log.is_named and self._with_records
        if name in ("utf-16", "utf-32"):
            text = codecs.iterdecode(log.chunks, name, errors="replace")
            yield from self.logs(log._replace(chunks=map(str.encode, text)), layers)
        elif name:
            yield from self._unpacked(log, name, layers)
        elif _OWN_JUNIT.match(head) or (_OWN_RECORDS.match(head) and not wants_records):
            self._on_unread(Unread(log.name, "oopswatch's own output", is_skipped=True))
        elif chunks := _unless_all_noise(head, log.chunks):
            yield log._replace(chunks=self._until_error(log.name, chunks))
        else:
            self._leave_out_binary(log, "it has no line of text")

    def _unpacked(self, log: Log, name: str, layers: int) -> Iterator[Log]:
        from oopswatch.logfiles import archives

        file: IO[bytes] = BufferedReader(_ChunkFile(log.chunks))
        if name in archives.DECOMPRESSORS:
            chunks = self._expanded(partial(archives.DECOMPRESSORS[name], file), "compressed data")
            yield from self.logs(log._replace(chunks=chunks), layers + 1)
        elif name in ("tar", "zip"):
            if name == "zip" and layers == 0 and self._file.seekable():
                self._count(os.fstat(self._file.fileno()).st_size - self._file.tell())
                file = self._file
            members = archives.zip_members(file) if name == "zip" else archives.tar_members(file)
            with _damage_to("archive"):
                yield from self._archived(log.name, members, layers + 1)
        elif name in UNSUPPORTED:
            raise OSError(UNSUPPORTED[name])
        else:
            self._leave_out_binary(log, name)

    def _leave_out_binary(self, log: Log, evidence: str) -> None:
        if log.is_named:
            raise OSError(f"is a binary file ({evidence}), not a log")
        self._on_unread(Unread(log.name, "binary", is_skipped=True))

    def _archived(self, archive: str, members: Iterable["Member"], layers: int) -> Iterator[Log]:
        left_out = LeftOut()
        for path, modified_at, opener in members:
            inner, reason = str(PurePosixPath(path.lstrip("/"))), left_out.why(path)
            name = f"{archive}/{inner}"
            if reason or not opener:
                self._on_unread(Unread(name, reason or "a link or a device", is_skipped=True))
                continue
            with _reporting(name, self._on_unread):
                member = Log(name, modified_at, self._expanded(opener, "archive"), member=inner)
                yield from self.logs(member, layers)
            if self._room_bytes < 0:
                return

    def _count(self, read_bytes: int) -> None:
        self._room_bytes += MAX_EXPANSION * read_bytes
        if self._on_read:
            self._on_read(read_bytes)

    def _expanded(self, opener: Callable[[], Any], what: str) -> Iterator[bytes]:
        with _damage_to(what):
            for chunk in iter(partial(opener().read1, CHUNK_BYTES), b""):
                yield chunk
                self._room_bytes -= len(chunk)
                if self._room_bytes < 0:
                    raise OSError(
                        f"stopped, since it expands over {MAX_EXPANSION} times: "
                        "to read it all, decompress it into `oopswatch parse -`"
                    )

    def _until_error(self, name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
        with _reporting(name, self._on_unread):
            yield from chunks


class _ChunkFile(RawIOBase):
    """An iterator of chunks, as the file that a library wants."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def _peek(log: Log) -> tuple[bytes, Log]:
    """A log's first bytes, and the log with all of them but a UTF-8 byte order mark."""
    start, rest = b"", log.chunks
    try:
        while len(start) < HEAD_BYTES and (chunk := next(rest, None)) is not None:
            start += chunk
    except OSError as error:
        if not start:
            raise
        rest = _raising(error)
    start = start.removeprefix(codecs.BOM_UTF8)
    return start[:HEAD_BYTES], log._replace(chunks=chain([start], rest))


def _unless_all_noise(head: bytes, chunks: Iterator[bytes]) -> Iterator[bytes] | None:
    """The chunks, or None if the head is noise and no text follows, as it would in a capture.

    Noise can be of any length, so whole chunks of it come back blank, with their size and lines.
    """
    if not (head and _NOISE.search(head.replace(b"\0", b""))):
        return chunks
    passed, last = list[tuple[int, int]](), b""
    for chunk in chunks:
        if _TEXT.search((last + chunk).replace(b"\0", b"")):
            blanks = ((b"\n" * lines).rjust(size, b"\0") for size, lines in passed)
            return filter(None, chain(blanks, [last, chunk], chunks))
        passed.append((len(last), last.count(b"\n")))
        last = chunk
    return None


def _raising(error: Exception) -> Iterator[bytes]:
    yield from ()
    raise error


@contextmanager
def _damage_to(what: str) -> Iterator[None]:
    from oopswatch.logfiles.archives import DAMAGE

    try:
        yield
    except DAMAGE as error:
        raise OSError(f"the {what} is cut off or damaged") from error


@contextmanager
def _reporting(name: str, on_unread: OnUnread) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        on_unread(Unread(name, error.strerror or str(error)))
