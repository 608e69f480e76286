"""A byte stream that can only be read forwards, and the error that ends one early."""

from collections.abc import Iterator

CHUNK_BYTES = 256 * 1024  # Amortises each call into the parser and still fits the CPU's cache.

DECOMPRESS_IT_YOURSELF = "to read it all, decompress it into `oopswatch parse -`"


class UnreadableError(Exception):
    """The rest of a file cannot be read. The message gives the reason, and follows its name."""


class ChunkReader:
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
