"""Reads the logs named on a command line: files, folders, pipes and compressed files."""

import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from io import BufferedIOBase, BufferedReader, FileIO
from lzma import LZMAError
from pathlib import Path
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

STDIN = "-"
CHUNK_BYTES = 256 * 1024  # Amortises each call into the parser and still fits the CPU's cache.

MAX_EXPANSION = 500
FREE_EXPANSION_BYTES = 256 * 1024 * 1024
"""A log may grow this many times, plus these bytes. Real ones grow 5 to 50 times."""

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_DECOMPRESSORS = {
    b"\x1f\x8b\x08": "gzip",
    b"\xfd7zXZ\x00": "lzma",
    b"\x28\xb5\x2f\xfd": _ZSTD,
    **{b"BZh%d" % level: "bz2" for level in range(1, 10)},
}
"""The module that opens each format, by its first bytes: a pipe has no suffix to go by."""

_UNREADABLE = {
    b"PK\x03\x04": "is a zip archive: unpack it first",
    b"7z\xbc\xaf\x27\x1c": "is a 7z archive: unpack it first",
    b"\x04\x22\x4d\x18": "is compressed with lz4: pipe it through lz4cat",
    b"LPKSHHRH": "is a journal file: pipe it through journalctl --output=json --file",
}
"""Logs come in these too. Read as text, they would seem to have no crash."""

OnError = Callable[[str, str], None]
"""Takes the name of a log and the reason why it could not be read."""


class _RefusedError(Exception):
    """The rest of a log will not be read, for the reason given."""


class _CountedFile(FileIO):
    """Knows how much was read of it, which `tell` does not of a pipe."""

    read_bytes = 0

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        size = super().readinto(buffer)
        self.read_bytes += size or 0
        return size


def find_logs(names: Iterable[str], on_error: OnError) -> Iterator[str]:
    """Yield each name, with a folder replaced by the regular files below it, sorted."""
    for name in names:
        if name != STDIN and os.path.isdir(name):  # noqa: PTH112 - Path.is_dir can raise
            yield from _files_below(name, on_error)
        else:
            yield name


def size_on_disk(name: str) -> int | None:
    """How many bytes `read_log` will count; None for a pipe."""
    try:
        status = os.fstat(0) if name == STDIN else Path(name).stat()
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def read_log(name: str, on_error: OnError, on_read: Callable[[int], None]) -> Iterator[bytes]:
    """Yield a log's bytes, decompressed. An error ends it early, so what came before still counts.

    `on_read` is told how many more bytes of the file itself were consumed.
    """
    try:
        yield from _chunks(name, on_read)
    except _RefusedError as error:
        on_error(name, str(error))
    except EOFError:
        on_error(name, "the compressed data is cut off")
    except OSError as error:
        on_error(name, error.strerror or f"the compressed data is damaged ({error})")
    except (zlib.error, LZMAError, import_module(_ZSTD).ZstdError) as error:
        on_error(name, f"the compressed data is damaged ({error})")


def _files_below(folder: str, on_error: OnError) -> Iterator[str]:
    def report(error: OSError) -> None:
        on_error(error.filename, error.strerror or str(error))

    for parent, folders, files in os.walk(folder, onerror=report):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        # Joined as strings, so that each name starts with the folder exactly as it was given.
        paths = (os.path.join(parent, name) for name in sorted(files))  # noqa: PTH118
        yield from filter(os.path.isfile, paths)


def _chunks(name: str, on_read: Callable[[int], None]) -> Iterator[bytes]:
    file = _CountedFile(0 if name == STDIN else name, closefd=name != STDIN)
    consumed = produced = 0
    with BufferedReader(file) as raw, _decompressed(raw) as log:
        while chunk := log.read1(CHUNK_BYTES):
            on_read(file.read_bytes - consumed)
            consumed, produced = file.read_bytes, produced + len(chunk)
            yield chunk
            if produced > FREE_EXPANSION_BYTES + MAX_EXPANSION * consumed:
                raise _RefusedError(
                    f"stopped after {produced >> 20:,} MiB, since it expands over {MAX_EXPANSION} "
                    "times: to read it all, decompress it into `oopswatch parse -`"
                )


def _decompressed(raw: BufferedReader) -> AbstractContextManager[BufferedIOBase]:
    head = raw.peek()
    for magic, reason in _UNREADABLE.items():
        if head.startswith(magic):
            raise _RefusedError(reason)
    for magic, module in _DECOMPRESSORS.items():
        if head.startswith(magic):
            return cast(BufferedIOBase, import_module(module).open(raw))
    return nullcontext(raw)
