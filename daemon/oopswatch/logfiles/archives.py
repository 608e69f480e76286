"""The regular files in tar and zip archives."""

import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from io import BufferedReader, BytesIO, RawIOBase
from typing import IO, NamedTuple, cast

from oopswatch.logfiles.streams import CHUNK_BYTES, ChunkReader, UnreadableError

MAX_INDEX_BYTES = 16 * 1024 * 1024
"""A zip archive's index, or one tar header. Each is read whole. This holds 100,000 names."""

MAX_BUFFERED_ZIP_BYTES = 64 * 1024 * 1024
"""A zip archive's index is at its end, so one in a pipe or another archive is held in memory."""

_CUT_OFF = "the archive is cut off or damaged"
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)
_ZIP_ENCRYPTED = 0x1


class Member(NamedTuple):
    """One file in an archive. Its chunks can be read until the next member is asked for."""

    path: str
    modified_at: float
    chunks: Iterator[bytes]


def tar_members(stream: ChunkReader) -> Iterator[Member]:
    """Yield the regular files in a tar archive, in the archive's order."""
    file = _TarInput(stream)
    try:
        with tarfile.TarFile(fileobj=cast(IO[bytes], file)) as archive:
            while info := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
                if info.isfile():
                    yield Member(info.name, info.mtime, file.chunks(_stored_size(info)))
    except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
        raise UnreadableError(_CUT_OFF) from error
    # tarfile takes a missing or damaged header for the archive's end.
    if file.last_read != bytes(tarfile.BLOCKSIZE):
        raise UnreadableError(_CUT_OFF)
    if any(chunk.strip(b"\0") for chunk in stream):  # This also has gzip verify its checksum.
        raise UnreadableError("more data follows the end of the archive")


def zip_members(source: RawIOBase | ChunkReader) -> Iterator[Member]:
    """Yield the regular files in a zip archive, sorted by name."""
    file = _ZipInput(_in_memory(source) if isinstance(source, ChunkReader) else source)
    try:
        archive = zipfile.ZipFile(file)
    except _ZIP_ERRORS as error:
        raise UnreadableError(_CUT_OFF) from error
    with archive:
        for info in sorted(archive.infolist(), key=lambda info: info.filename):
            if not info.filename.endswith("/") and not stat.S_ISLNK(info.external_attr >> 16):
                modified_at = time.mktime((*info.date_time, 0, 0, -1))
                yield Member(info.filename, modified_at, _zip_chunks(archive, info))


class _TarInput:
    """A stream with the `seek` and `tell` that tarfile needs, which only ever moves forwards."""

    def __init__(self, stream: ChunkReader) -> None:
        self._stream = stream
        self._position = 0
        self.last_read = b""

    def chunks(self, size: int) -> Iterator[bytes]:
        while size > 0:
            if not (chunk := self._stream.read(min(size, CHUNK_BYTES))):
                raise UnreadableError(_CUT_OFF)
            self._position, size = self._position + len(chunk), size - len(chunk)
            yield chunk

    def read(self, size: int) -> bytes:
        _check_index_size(size)
        self.last_read = b"".join(self.chunks(size))
        return self.last_read

    def seek(self, position: int) -> None:
        if position < self._position:
            raise UnreadableError(_CUT_OFF)
        for _ in self.chunks(position - self._position):
            pass

    def tell(self) -> int:
        return self._position


class _ZipInput(BufferedReader):
    """A file that refuses to read an index which is too large."""

    def read(self, size: int | None = -1, /) -> bytes:
        _check_index_size(size or 0)
        return super().read(size)


def _check_index_size(size: int) -> None:
    if size > MAX_INDEX_BYTES:
        raise UnreadableError(f"has an index of over {MAX_INDEX_BYTES >> 20} MiB: unpack it first")


def _stored_size(info: tarfile.TarInfo) -> int:
    """A member's size without the holes of a sparse file, which hold no text."""
    extents = cast(list[tuple[int, int]] | None, info.sparse)
    return info.size if extents is None else sum(size for _, size in extents)


def _in_memory(stream: ChunkReader) -> RawIOBase:
    buffer = BytesIO()
    for chunk in stream:
        buffer.write(chunk)
        if buffer.tell() > MAX_BUFFERED_ZIP_BYTES:
            limit = f"{MAX_BUFFERED_ZIP_BYTES >> 20} MiB"
            raise UnreadableError(f"is a zip archive of over {limit}: save it as a file first")
    buffer.seek(0)
    return cast(RawIOBase, buffer)


def _zip_chunks(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    if info.flag_bits & _ZIP_ENCRYPTED:
        raise UnreadableError("is encrypted: unpack it first")
    # With any other method, zipfile sets no bound on what one read expands to.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise UnreadableError("is zipped with a method other than deflate: unpack it first")
    try:
        with archive.open(info) as file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")
    except _ZIP_ERRORS as error:
        raise UnreadableError(_CUT_OFF) from error
