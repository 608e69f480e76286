"""Byte streams that can only be read forwards, and their decompression."""

import bz2
import gzip
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from io import BufferedIOBase
from lzma import LZMADecompressor, LZMAError
from typing import Any

from oopswatch.zstd import zstd

CHUNK_BYTES = 256 * 1024  # Amortises each call into the parser and still fits the CPU's cache.

MAX_WINDOW_BYTES = 128 * 1024 * 1024
"""The memory that an xz header may ask for. zstd has this limit by itself; `xz -9` takes half."""

DECOMPRESS_IT_YOURSELF = "to read it all, decompress it into `oopswatch parse -`"


class UnreadableError(Exception):
    """The rest of a file cannot be read. The message gives the reason, and follows its name."""


class Stream:
    """A file-like view of an iterator of chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._buffer = b""
        self._start = 0

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read, b"")

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or fewer at the end, without consuming them."""
        while len(self._buffer) - self._start < size and (more := next(self._chunks, b"")):
            self._buffer, self._start = self._buffer[self._start :] + more, 0
        return self._buffer[self._start : self._start + size]

    def read(self, size: int = CHUNK_BYTES) -> bytes:
        """Up to `size` bytes. It does not wait to fill them, so that a pipe is read promptly."""
        self.peek(min(size, 2))  # gzip takes a short read of its two magic bytes for damage.
        data = self._buffer[self._start : self._start + size]
        self._start += len(data)
        return data


def decompressed(stream: Stream) -> Iterator[bytes] | None:
    """The stream's content up to any damage; None if it is not compressed.

    The format is told by the first bytes, since a pipe has no suffix.
    """
    for magic, decompress in _DECOMPRESSORS.items():
        if stream.peek(len(magic)) == magic:
            return _with_plain_errors(decompress(stream))
    return None


def _with_plain_errors(chunks: Iterator[bytes]) -> Iterator[bytes]:
    try:
        yield from chunks
    except EOFError as error:
        raise UnreadableError("the compressed data is cut off") from error
    except (OSError, zlib.error, LZMAError, zstd.ZstdError) as error:
        reason = f"the compressed data is damaged ({error})"
        if "memory" in str(error).lower():  # Neither library has an error class for it.
            limit = f"{MAX_WINDOW_BYTES >> 20} MiB"
            reason = f"takes over {limit} to decompress: {DECOMPRESS_IT_YOURSELF}"
        raise UnreadableError(reason) from error


def _decompress_xz(stream: Stream) -> Iterator[bytes]:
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


def _decompress_with(open_file: Callable[[Any], BufferedIOBase], stream: Stream) -> Iterator[bytes]:
    file = open_file(stream)
    return iter(lambda: file.read1(CHUNK_BYTES), b"")


_DECOMPRESSORS: dict[bytes, Callable[[Stream], Iterator[bytes]]] = {
    b"\x1f\x8b\x08": partial(_decompress_with, gzip.open),
    b"\xfd7zXZ\x00": _decompress_xz,
    b"\x28\xb5\x2f\xfd": partial(_decompress_with, zstd.open),
    **{b"BZh%d" % level: partial(_decompress_with, bz2.open) for level in range(1, 10)},
}
