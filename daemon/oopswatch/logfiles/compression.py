"""Decompresses a stream in bounded memory."""

import bz2
import gzip
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedIOBase
from lzma import LZMADecompressor, LZMAError
from typing import Any

from oopswatch.logfiles.streams import (
    CHUNK_BYTES,
    DECOMPRESS_IT_YOURSELF,
    ChunkReader,
    UnreadableError,
)
from oopswatch.runtime.zstd import zstd

MAX_WINDOW_BYTES = 128 * 1024 * 1024
"""The memory that an xz header may ask for. zstd has this limit by itself; `xz -9` takes half."""


def decompressed(stream: ChunkReader, method: str) -> Iterator[bytes]:
    """The stream's content up to any damage. The method is `gzip`, `xz`, `zstd` or `bzip2`."""
    try:
        yield from _DECOMPRESSORS[method](stream)
    except EOFError as error:
        raise UnreadableError("the compressed data is cut off") from error
    except (OSError, zlib.error, LZMAError, zstd.ZstdError) as error:
        reason = f"the compressed data is damaged ({error})"
        if "memory" in str(error).lower():  # Neither library has an error class for it.
            limit = f"{MAX_WINDOW_BYTES >> 20} MiB"
            reason = f"takes over {limit} to decompress: {DECOMPRESS_IT_YOURSELF}"
        raise UnreadableError(reason) from error


def _decompress_xz(stream: ChunkReader) -> Iterator[bytes]:
    """Like `lzma.open`, which takes no limit on memory."""
    data = b""
    while data := data or stream.read():
        if not (data := data.lstrip(b"\0")):  # Padding between streams.
            continue
        decompressor = LZMADecompressor(memlimit=MAX_WINDOW_BYTES)
        while not decompressor.eof:
            if decompressor.needs_input and not (data := data or stream.read()):
                raise EOFError
            yield decompressor.decompress(data, CHUNK_BYTES)
            data = b""
        data = decompressor.unused_data


def _decompress_with(
    open_file: Callable[[Any], BufferedIOBase], stream: ChunkReader
) -> Iterator[bytes]:
    file = open_file(stream)
    return iter(lambda: file.read1(CHUNK_BYTES), b"")


_DECOMPRESSORS: dict[str, Callable[[ChunkReader], Iterator[bytes]]] = {
    "gzip": partial(_decompress_with, gzip.open),
    "xz": _decompress_xz,
    "zstd": partial(_decompress_with, zstd.open),
    "bzip2": partial(_decompress_with, bz2.open),
}
