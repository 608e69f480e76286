"""Telling a file's format by its first bytes, since a pipe has no suffix; and unpacking it."""

import bz2
import gzip
import lzma
import re
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from typing import IO, Any, NamedTuple, Self

import filetype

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
UNSUPPORTED = {
    "7z": "is a 7z archive: unpack it first",
    "rar": "is a RAR archive: unpack it first",
    **{
        name: f"is compressed with {name}: decompress it first"
        for name in ("lz4", "lz", "lzo", "Z")
    },
    "journal": "is a journal file: pipe it through journalctl --output=json --file",
    "utf-16": "is UTF-16 without a byte order mark: save it as UTF-8",
}
"""Logs come in these formats too, so they cannot be skipped."""

DAMAGE = (
    *(EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, tarfile.TarError, zipfile.BadZipFile),
    *(NotImplementedError, ValueError, IndexError, RecursionError),
)
"""What the libraries raise for damaged data, besides OSError."""

_SHORT_SIGNATURES = ("bmp", "exe", "ico", "ps", "swf", "eot")
"""Two letters or a few NULs, with which a serial capture can start too."""

_UNMARKED_UTF_16 = re.compile(rb"\0?(?:[\t-~]\0){32}")

_AROUND_KERNELS = (
    (0, b"\x5d\x00\x00", "lzma"),
    (0, b"LPKSHHRH", "journal"),
    (0, (b"KDUMP   ", b"makedumpfile\0"), "vmcore"),
    (0, (b"070701", b"070702"), "cpio"),
    (0, (b"QFI\xfb", b"hsqs", b"XFSB", b"\xd0\x0d\xfe\xed", b"\x27\x05\x19\x56"), "image"),
    (4, b"zimg", "kernel"),
    (56, (b"ARM\x64", b"RSC\x05"), "kernel"),
    (510, b"\x55\xaa", "image"),
    (1080, b"\x53\xef", "image"),
)
"""Offsets and signatures of the formats that `filetype` does not know."""


class Member(NamedTuple):
    """One file in an archive. It can be read until the next member is asked for."""

    path: str
    modified_at: float
    open: Callable[[], Any] | None
    """None for a link or a device."""


def format_of(head: bytes) -> str | None:
    """The usual suffix of a binary file's format. None for what may be a capture with noise."""
    if _UNMARKED_UTF_16.match(head):
        return "utf-16"
    # Not audio or video: their signatures are as short as noise, and MP3's is also telnet's.
    known = filetype.archive_match(head) or filetype.image_match(head)
    own = (name for offset, magic, name in _AROUND_KERNELS if head.startswith(magic, offset))
    is_certain = known and known.extension not in _SHORT_SIGNATURES
    return str(known.extension) if is_certain else next(own, None)


def tar_members(file: IO[bytes]) -> Iterator[Member]:
    """Yield what a tar archive holds besides folders, in the archive's order."""
    with tarfile.open(fileobj=file, mode="r|", tarinfo=_CheckedHeader) as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # It would keep them all.
            if not info.isdir():
                opener = partial(archive.extractfile, info) if info.isfile() else None
                yield Member(info.name, info.mtime, opener)
        # Reading to the end also has gzip verify its checksum.
        while rest := archive.fileobj.read(tarfile.RECORDSIZE):
            if rest.strip(b"\0"):
                raise OSError("more data follows the end of the archive")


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


class _CheckedHeader(tarfile.TarInfo):
    """tarfile itself takes a missing or damaged header for the archive's end."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        try:
            info = super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if buf == bytes(tarfile.BLOCKSIZE):
                raise
            raise tarfile.ReadError(str(error)) from error
        if info.size > MAX_HEADER_BYTES and not info.isfile():
            raise OSError(f"has a header of over {MAX_HEADER_BYTES >> 20} MiB: unpack it first")
        return info


def _open_zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    if info.flag_bits & 0x1:
        raise OSError("is encrypted: unpack it first")
    # With any other method, zipfile sets no bound on what one read expands to.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise OSError("is zipped with a method other than deflate: unpack it first")
    return archive.open(info)
