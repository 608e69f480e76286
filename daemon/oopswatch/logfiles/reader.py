"""Finds the files that paths stand for, and the logs in each file."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from oopswatch.logfiles.streams import (
    CHUNK_BYTES,
    DECOMPRESS_IT_YOURSELF,
    ChunkReader,
    UnreadableError,
)

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

STDIN = "-"

MAX_EXPANSION = 500
FREE_EXPANSION_BYTES = 256 * 1024 * 1024
"""A file may grow this many times, plus these bytes. Real logs grow 5 to 50 times."""

MAX_LAYERS = 6
"""Of compression and archiving. A .gz log in a .tar.xz in a .zip has four."""

_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")  # The second starts an empty archive.
_TAR_MAGICS, _TAR_MAGIC_AT = (b"ustar\x0000", b"ustar  \0"), 257
_HEAD_BYTES = 512

_EARLIEST_REAL_TIME = 1e9
"""In 2001. Reproducible archives date their files to 1970 or 1980."""

_COMPRESSION = {
    b"\x1f\x8b\x08": "gzip",
    b"\xfd7zXZ\x00": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    **{b"BZh%d" % level: "bzip2" for level in range(1, 10)},
}
"""A format is told by the first bytes, since a pipe has no suffix."""

_UNSUPPORTED = {
    b"7z\xbc\xaf\x27\x1c": "is a 7z archive: unpack it first",
    b"Rar!\x1a\x07": "is a RAR archive: unpack it first",
    b"\x04\x22\x4d\x18": "is compressed with lz4: pipe it through lz4cat",
    b"LPKSHHRH": "is a journal file: pipe it through journalctl --output=json --file",
}
"""Logs come in these formats too. Read as text, they would seem to have no crash."""

OnError = Callable[[str, str], None]
"""Takes the name of a file or log, and the reason why it could not be read to its end."""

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

    @property
    def written_by(self) -> datetime | None:
        """A time by which the log had been written; None if the file's date is a placeholder."""
        now = time.time()
        latest = now if self.modified_at is None else min(self.modified_at, now)
        return datetime.fromtimestamp(latest, UTC) if latest > _EARLIEST_REAL_TIME else None


def read_logs(
    paths: Iterable[str], on_error: OnError, on_read: OnRead | None = None
) -> Iterator[Log]:
    """Yield the logs in files, folders and archives. An error in one does not stop the others."""
    for path in find_files(paths, on_error):
        yield from read_file(path, on_error, on_read)


def find_files(paths: Iterable[str], on_error: OnError) -> Iterator[str]:
    """Yield each path, with a folder replaced by the regular files below it, sorted."""
    for path in paths:
        if path != STDIN and os.path.isdir(path):  # noqa: PTH112 - Path.is_dir can raise
            yield from _files_below(path, on_error)
        else:
            yield path


def size_on_disk(path: str) -> int | None:
    """About how many bytes `on_read` will be given for a file; None for a pipe."""
    try:
        status = os.fstat(0) if path == STDIN else Path(path).stat()
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def read_file(path: str, on_error: OnError, on_read: OnRead | None = None) -> Iterator[Log]:
    """Yield the log that a file is, or the logs that it holds if it is an archive."""
    with _reporting(path, on_error), _CountedFile(path, on_read) as file:
        status = os.fstat(file.fileno())
        modified_at = status.st_mtime if stat.S_ISREG(status.st_mode) else None
        chunks = iter(lambda: file.read(CHUNK_BYTES), b"")
        yield from _Unpacker(file, on_error).logs(Log(path, modified_at, chunks))


class _CountedFile(FileIO):
    """A file that counts the bytes read from it, which `tell` cannot do for a pipe."""

    def __init__(self, path: str, on_read: OnRead | None) -> None:
        super().__init__(0 if path == STDIN else path, closefd=path != STDIN)
        self._on_read = on_read
        self.read_bytes = 0

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self._count(len(data))
        return data

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        return self._count(super().readinto(buffer) or 0)

    def _count(self, size: int) -> int:
        self.read_bytes += size
        if self._on_read:
            self._on_read(size)
        return size


class _Unpacker:
    """Takes the layers of compression and archiving off one file, within the limits."""

    def __init__(self, file: _CountedFile, on_error: OnError) -> None:
        self._file = file
        self._on_error = on_error
        self._expanded_bytes = 0
        self._is_over_limit = False

    def logs(self, packed: Log, layers: int = 0) -> Iterator[Log]:
        if layers > MAX_LAYERS:
            raise UnreadableError(f"is packed over {MAX_LAYERS} times: unpack it first")
        stream = ChunkReader(packed.chunks)
        head = stream.peek(_HEAD_BYTES)
        if head.startswith(_TAR_MAGICS, _TAR_MAGIC_AT) or head.startswith(_ZIP_MAGICS):
            yield from self._archived_logs(packed.name, stream, layers)
        elif method := _by_magic(_COMPRESSION, head):
            from oopswatch.logfiles.compression import decompressed  # It is slow to import.

            chunks = self._limited(decompressed(stream, method))
            yield from self.logs(packed._replace(chunks=chunks), layers + 1)
        elif reason := _by_magic(_UNSUPPORTED, head):
            raise UnreadableError(reason)
        else:
            yield packed._replace(chunks=self._until_error(packed.name, stream))

    def _archived_logs(self, archive: str, stream: ChunkReader, layers: int) -> Iterator[Log]:
        from oopswatch.logfiles import archives  # tarfile and zipfile are slow to import.

        is_zip = stream.peek(_HEAD_BYTES).startswith(_ZIP_MAGICS)
        if is_zip:
            is_on_disk = layers == 0 and self._file.seekable()
            members = archives.zip_members(self._file if is_on_disk else stream)
        else:
            members = archives.tar_members(stream)
        for path, modified_at, chunks in members:
            inner = PurePosixPath(path.lstrip("/"))
            if not any(map(_is_hidden, inner.parent.parts)):
                name = f"{archive}/{inner}"
                member = Log(name, modified_at, self._limited(chunks) if is_zip else chunks)
                with _reporting(name, self._on_error):
                    yield from self.logs(member, layers + 1)
            if self._is_over_limit:
                return

    def _limited(self, expanded: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in expanded:
            yield chunk
            self._expanded_bytes += len(chunk)
            if self._expanded_bytes > FREE_EXPANSION_BYTES + MAX_EXPANSION * self._file.read_bytes:
                self._is_over_limit = True
                raise UnreadableError(
                    f"stopped after {self._expanded_bytes >> 20:,} MiB, since it expands over "
                    f"{MAX_EXPANSION} times: {DECOMPRESS_IT_YOURSELF}"
                )

    def _until_error(self, name: str, stream: ChunkReader) -> Iterator[bytes]:
        with _reporting(name, self._on_error):
            yield from stream


def _by_magic(table: Mapping[bytes, str], head: bytes) -> str | None:
    return next((value for magic, value in table.items() if head.startswith(magic)), None)


@contextmanager
def _reporting(name: str, on_error: OnError) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        on_error(name, str(error))
    except OSError as error:
        on_error(name, error.strerror or str(error))


def _files_below(folder: str, on_error: OnError) -> Iterator[str]:
    def report(error: OSError) -> None:
        on_error(error.filename, error.strerror or str(error))

    for parent, folders, files in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not _is_hidden(name))
        # Joined as strings, so that each name starts with the folder exactly as it was given.
        paths = (os.path.join(parent, name) for name in sorted(files))  # noqa: PTH118
        yield from filter(os.path.isfile, paths)


def _is_hidden(folder: str) -> bool:
    return (folder.startswith(".") and folder != "..") or folder == "__MACOSX"
