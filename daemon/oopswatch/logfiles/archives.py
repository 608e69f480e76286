"""Unpacking compressed files and archives, with libraries that are slow to import."""

import bz2
import gzip
import lzma
import stat
import sys
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from types import SimpleNamespace
from typing import IO, Any, NamedTuple, cast

from oopswatch.runtime.zstd import zstd

MAX_HEADER_BYTES = 16 * 1024 * 1024
"""Of one tar header, which is read whole."""

MAX_BUFFERED_ZIP_BYTES = 64 * 1024 * 1024
"""A zip archive's index is at its end, so one in a pipe or another archive is held in memory."""

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "xz": lzma.open,
    "lzma": lzma.open,
    "zst": zstd.open,
    "bz2": bz2.open,
}

DAMAGE = (
    *(EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, tarfile.TarError, zipfile.BadZipFile),
    *(NotImplementedError, ValueError, IndexError, RecursionError),
)
"""What the libraries raise for damaged data, besides OSError."""


class Member(NamedTuple):
    """One file in an archive. It can be read until the next member is asked for."""

    path: str
    modified_at: float
    open: Callable[[], Any] | None
    """None for a link or a device."""


def tar_members(file: IO[bytes]) -> Iterator[Member]:
    """Yield what a tar archive holds besides folders, in the archive's order."""
    room_bytes = MAX_HEADER_BYTES

    def read(size: int) -> bytes:
        nonlocal room_bytes
        if (room_bytes := room_bytes - size) < 0:
            raise OSError(f"has a header of over {MAX_HEADER_BYTES >> 20} MiB: unpack it first")
        return file.read(size)

    archive: Any = tarfile.open(fileobj=cast(Any, SimpleNamespace(read=read)), mode="r|")  # noqa: SIM115
    while info := archive.next():
        archive.members.clear()  # It would keep them all.
        room_bytes = archive.offset - info.offset_data + MAX_HEADER_BYTES
        if not info.isdir():
            opener = partial(archive.extractfile, info) if info.isfile() else None
            yield Member(info.name, info.mtime, opener)
    # tarfile takes a missing or damaged header for the archive's end.
    if archive.fileobj.tell() < archive.offset + tarfile.BLOCKSIZE:
        raise EOFError
    room_bytes = sys.maxsize
    while rest := archive.fileobj.read(tarfile.RECORDSIZE):  # This has gzip verify its checksum.
        if rest.strip(b"\0"):
            raise OSError("the archive is damaged, or more data follows its end")


def zip_members(file: IO[bytes]) -> Iterator[Member]:
    """Yield what a zip archive holds besides folders, sorted by name."""
    if not file.seekable():
        file = BytesIO(data := file.read(MAX_BUFFERED_ZIP_BYTES + 1))
        if len(data) > MAX_BUFFERED_ZIP_BYTES:
            limit = f"{MAX_BUFFERED_ZIP_BYTES >> 20} MiB"
            raise OSError(f"is a zip archive of over {limit}: save it as a file first")
    with zipfile.ZipFile(file) as archive:
        for info in sorted(archive.infolist(), key=lambda info: info.filename):
            if not info.filename.endswith("/"):
                modified_at = time.mktime((*info.date_time, 0, 0, -1))
                is_link = stat.S_ISLNK(info.external_attr >> 16)
                opener = None if is_link else partial(_open_zipped, archive, info)
                yield Member(info.filename, modified_at, opener)


def _open_zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & 0x1:
        raise OSError("is encrypted: unpack it first")
    # With any other method, zipfile sets no bound on what one read expands to.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise OSError("is zipped with a method other than deflate: unpack it first")
    return archive.open(info)
