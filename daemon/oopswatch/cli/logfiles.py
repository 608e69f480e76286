"""Reads the logs named on a command line: files, folders, pipes and compressed files."""

import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from io import BufferedIOBase, BufferedReader
from lzma import LZMAError
from pathlib import Path
from typing import cast

STDIN = "-"
CHUNK_BYTES = 256 * 1024  # Amortises each call into the parser and still fits the CPU's cache.

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_DECOMPRESSORS = {
    b"\x1f\x8b\x08": "gzip",
    b"\xfd7zXZ\x00": "lzma",
    b"\x28\xb5\x2f\xfd": _ZSTD,
    **{b"BZh%d" % level: "bz2" for level in range(1, 10)},
}
"""The module that opens each format, by its first bytes: a pipe has no suffix to go by."""

OnError = Callable[[str, str], None]
"""Takes the name of a log and the reason why it could not be read."""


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
        with _open(name) as raw, _decompressed(raw) as log:
            seekable = raw.seekable()
            position = 0
            while chunk := log.read1(CHUNK_BYTES):
                consumed = raw.tell() - position if seekable else len(chunk)
                position += consumed
                on_read(consumed)
                yield chunk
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


def _open(name: str) -> BufferedReader:
    return open(0 if name == STDIN else name, "rb", closefd=name != STDIN)


def _decompressed(raw: BufferedReader) -> AbstractContextManager[BufferedIOBase]:
    head = raw.peek()
    for magic, module in _DECOMPRESSORS.items():
        if head.startswith(magic):
            return cast(BufferedIOBase, import_module(module).open(raw))
    return nullcontext(raw)
