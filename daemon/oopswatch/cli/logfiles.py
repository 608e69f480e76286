"""Reads the logs named on a command line: files, folders, pipes and compressed files."""

import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from io import BufferedReader, FileIO
from lzma import LZMADecompressor, LZMAError
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

STDIN = "-"
CHUNK_BYTES = 256 * 1024  # Amortises each call into the parser and still fits the CPU's cache.

MAX_EXPANSION = 500
FREE_EXPANSION_BYTES = 256 * 1024 * 1024
"""A log may grow this many times, plus these bytes. Real ones grow 5 to 50 times."""

MAX_WINDOW_BYTES = 128 * 1024 * 1024
"""The memory that an xz header may ask for. zstd has this limit by itself; `xz -9` takes half."""

_WAY_OUT = "to read it all, decompress it into `oopswatch parse -`"
_XZ = b"\xfd7zXZ\x00"
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_DECOMPRESSORS = {
    b"\x1f\x8b\x08": "gzip",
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
        if "memory" in str(error).lower():  # Neither library has an error class for it.
            on_error(name, f"takes over {MAX_WINDOW_BYTES >> 20} MiB to decompress: {_WAY_OUT}")
        else:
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
    with BufferedReader(file) as raw:
        for chunk in filter(None, _decompressed(raw)):
            on_read(file.read_bytes - consumed)
            consumed, produced = file.read_bytes, produced + len(chunk)
            yield chunk
            if produced > FREE_EXPANSION_BYTES + MAX_EXPANSION * consumed:
                raise _RefusedError(
                    f"stopped after {produced >> 20:,} MiB, since it expands over {MAX_EXPANSION} "
                    f"times: {_WAY_OUT}"
                )


def _decompressed(raw: "BufferedReader[_CountedFile]") -> Iterator[bytes]:
    head = raw.peek()
    for magic, reason in _UNREADABLE.items():
        if head.startswith(magic):
            raise _RefusedError(reason)
    if head.startswith(_XZ):
        return _from_xz(raw)
    modules = [module for magic, module in _DECOMPRESSORS.items() if head.startswith(magic)]
    log = import_module(modules[0]).open(raw) if modules else raw
    return iter(lambda: log.read1(CHUNK_BYTES), b"")


def _from_xz(raw: "BufferedReader[_CountedFile]") -> Iterator[bytes]:
    """`lzma.open` takes no limit on memory."""
    data = b""
    while data := data or raw.read1():
        if not (data := data.lstrip(b"\0")):  # Padding between streams.
            continue
        stream = LZMADecompressor(memlimit=MAX_WINDOW_BYTES)
        while not stream.eof:
            if stream.needs_input and not (data := data or raw.read1()):
                raise EOFError
            yield stream.decompress(data, CHUNK_BYTES)
            data = b""
        data = stream.unused_data
