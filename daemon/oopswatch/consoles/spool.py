"""Keeps the latest output of consoles that cannot be read a second time.

A spool is a folder of segments, each named after the stream offset of its first byte, so `cat`
shows the console. Appending only touches memory. One thread does all disk work, in order.
"""

import asyncio
import hashlib
import io
import json
import os
import re
import tempfile
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from oopswatch.consoles.snapshot import as_json
from oopswatch.consoles.status import ConsoleStatus
from oopswatch.runtime.health import Health, Problem

FLUSH_S = 0.25
"""How often a spool is written, and so what kill -9 can take. A report is written at once."""

FLUSH_S_PER_SPOOL = 0.001
MAX_FLUSH_S = 1.0
"""Many busy spools are written less often, as 4,000 writes a second take a tenth of a core."""

FLUSH_GROUP = 32
"""Spools written in one go. A crash waits for its own spool, and so for at most one such group."""

RETRY_S = 2.0
"""How often to see whether a disk that failed works again, should no console have anything new."""

SEGMENTS = 8
"""A full spool drops an eighth of itself at a time."""

EARLY_FLUSH_BYTES = 256 * 1024
MAX_UNWRITTEN_BYTES = 8 * 1024 * 1024
MAX_TOTAL_UNWRITTEN_BYTES = 64 * 1024 * 1024
"""What one console, and all together, may hold for a slow disk: 5 s of 1,000 saturated UARTs."""

STATUS_FILE = "status.json"
"""Beside the segments: whose output they are, for when the console is no longer watched."""

T = TypeVar("T")


def spool_folder(root: Path, stream: str) -> Path:
    """Where a stream is spooled: a harmless form of its name, made unique by a hash."""
    readable = re.sub(r"[^A-Za-z0-9.]+", "-", stream)[-60:].strip("-.") or "console"
    return root / f"{readable}-{hashlib.sha256(os.fsencode(stream)).hexdigest()[:16]}"


def segments_in(folder: Path) -> list[Path]:
    """A spool's files, oldest first. The stem of each is its offset."""
    return sorted(folder.glob("[0-9]" * 20 + ".log"))


def delete_segment(segment: Path) -> None:
    """Delete a file of a spool, and with the last one the spool."""
    segment.unlink(missing_ok=True)
    if not segments_in(segment.parent):
        with suppress(OSError):
            segment.with_name(STATUS_FILE).unlink(missing_ok=True)
            segment.parent.rmdir()


def _save_status(folder: Path, status: ConsoleStatus) -> None:
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / STATUS_FILE).write_text(json.dumps(as_json(status)))


class _Segments:
    """One spool's files. Used by the spool thread only."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._sizes: dict[int, int] = {}
        """By first offset, oldest first. There is a gap wherever a write failed."""
        self._last: io.FileIO | None = None
        self.last_written: float | None = None

    def scan(self) -> int:
        """Find what an earlier run left, and return the offset at which it ends."""
        with suppress(OSError):
            for path in segments_in(self._folder):
                stat = path.stat()
                self._sizes[int(path.stem)], self.last_written = stat.st_size, stat.st_mtime
        return max((start + size for start, size in self._sizes.items()), default=0)

    def write(self, offset: int, data: bytes) -> tuple[int, OSError | None]:
        """Returns how many of the bytes could not be written, and why."""
        rest = memoryview(data)
        try:
            while rest:
                start, file = self._segment_for(offset)
                written = file.write(rest[: self._max_bytes // SEGMENTS - self._sizes[start]])
                self._sizes[start] += written
                offset, rest = offset + written, rest[written:]
        except OSError as error:
            self.close()
            return len(rest), error
        return 0, None

    def can_write(self) -> bool:
        """Whether the folder takes a new file."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self._folder) as trial:
                trial.write(bytes(io.DEFAULT_BUFFER_SIZE))
        except OSError:
            return False
        return True

    def read(self, offset: int, size: int) -> tuple[int, bytes] | None:
        """The first bytes there are from `offset` on, and where they start."""
        for start, length in self._sizes.items():
            if start + length > offset:
                with suppress(OSError), self._path(start).open("rb", buffering=0) as file:
                    if data := os.pread(file.fileno(), size, max(offset - start, 0)):
                        return max(offset, start), data
        return None

    def cut(self, offset: int) -> None:
        """Remove everything from `offset` on."""
        self.close()
        for start, size in list(self._sizes.items()):
            with suppress(OSError):  # The next write fails too, and says why.
                if start >= offset:
                    del self._sizes[start]
                    self._path(start).unlink()
                elif start + size > offset:
                    self._sizes[start] = offset - start
                    os.truncate(self._path(start), offset - start)

    def close(self) -> None:
        if self._last:
            with suppress(OSError):
                self._last.close()
        self._last = None

    def retire(self, status: ConsoleStatus) -> None:
        """Close, and leave the console's last status with whatever output there is."""
        self.close()
        if self._sizes:
            _save_status(self._folder, status)

    def _segment_for(self, offset: int) -> tuple[int, io.FileIO]:
        start = next(reversed(self._sizes), None)
        if start is not None and not self._sizes[start] and start != offset:
            self._remove(start)  # A full disk would leave an empty one for each attempt.
            start = None
        if (
            start is None
            or start + self._sizes[start] != offset
            or self._sizes[start] >= self._max_bytes // SEGMENTS
        ):
            self.close()
            start = offset
            while sum(self._sizes.values()) > self._max_bytes - self._max_bytes // SEGMENTS:
                self._remove(next(iter(self._sizes)))
        if self._last is None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._last = self._path(start).open("ab", buffering=0)
            self._sizes.setdefault(start, 0)
        return start, self._last

    def _remove(self, start: int) -> None:
        self._path(start).unlink(missing_ok=True)
        del self._sizes[start]

    def _path(self, start: int) -> Path:
        return self._folder / f"{start:020}.log"


class Spool:
    """One console's spool."""

    def __init__(
        self, owner: "Spools", segments: _Segments, end: int, on_loss: Callable[[int], None]
    ) -> None:
        self._owner, self._segments, self._on_loss = owner, segments, on_loss
        self._buffer: list[bytes] = []
        self._buffered_bytes = 0
        self._unwritten_bytes = 0
        self.max_bytes = owner._max_bytes_each
        self.last_written = segments.last_written
        """The Unix time of the last output that an earlier run left, if any."""
        self.end = end
        """The offset of the next byte. Bytes that could not be kept have offsets too."""

    @property
    def is_working(self) -> bool:
        """Whether what is appended now can be expected to be there to read."""
        return self not in self._owner._failing and not self._is_backed_up()

    def append(self, data: bytes) -> None:
        """Never waits: what a slow disk has no room for is reported as lost."""
        owner, size = self._owner, len(data)
        if self._is_backed_up():
            self.skip_to(self.end + size)
            owner._note_failure(self, "The disk is too slow")
            self._on_loss(size)
            return
        self._buffer.append(data)
        self.end += size
        self._buffered_bytes += size
        self._unwritten_bytes += size
        owner._unwritten_bytes += size
        owner._dirty[self] = None
        if self._buffered_bytes >= EARLY_FLUSH_BYTES:
            owner._write([self])

    def skip_to(self, offset: int) -> None:
        """Leave a gap."""
        if self._buffer:
            self._owner._write([self])
        self.end = offset

    async def rewind(self, offset: int) -> None:
        """Drop what an earlier run wrote from `offset` on. Only before the first `append`."""
        if offset < self.end:
            await self._owner._call(lambda: self._segments.cut(offset))
        self.end = offset

    def flush(self) -> Awaitable[object]:
        """Start writing. Done once all so far is with the operating system, or counted as lost."""
        if self._unwritten_bytes:
            return asyncio.shield(self._owner._write([self]))
        return asyncio.gather()

    async def read(self, offset: int, size: int) -> tuple[int, bytes]:
        """Up to `size` bytes and their offset, which is past `offset` where bytes are missing."""
        end = self.end
        await self.flush()
        found = await self._owner._call(lambda: self._segments.read(offset, size))
        return found if found and found[0] < end else (end, b"")

    async def close(self, status: ConsoleStatus) -> None:
        """Flush, and let go of the files. `status` is how the console is listed from now on."""
        await self.flush()
        await self._owner._call(lambda: self._segments.retire(status))
        self._owner._note_success(self)

    def _is_backed_up(self) -> bool:
        return (
            self._unwritten_bytes > MAX_UNWRITTEN_BYTES
            or self._owner._unwritten_bytes > MAX_TOTAL_UNWRITTEN_BYTES
        )

    def _take(self) -> tuple[int, bytes]:
        data = b"".join(self._buffer)
        self._buffer, self._buffered_bytes = [], 0
        return self.end - len(data), data


class Spools:
    """All spools under one folder, and the thread that writes them."""

    def __init__(self, root: Path, max_bytes_each: int, health: Health) -> None:
        self._root, self._max_bytes_each, self._clock = root, max_bytes_each, health.clock
        self._thread = ThreadPoolExecutor(1, "spool")
        self._dirty: dict[Spool, None] = {}
        """Those with bytes to write."""
        self._unwritten_bytes = 0
        self._failing: set[Spool] = set()
        """Those whose latest write failed."""
        self._problem = Problem(
            health,
            f"Cannot write the spool in {root}",
            failed="cannot write the spool",
            recovered="the spool can be written again",
            folder=str(root),
        )

    async def open(self, stream: str, on_loss: Callable[[int], None]) -> Spool:
        """A stream's spool. `on_loss` is given the number of bytes that could not be written."""
        segments = _Segments(spool_folder(self._root, stream), self._max_bytes_each)
        return Spool(self, segments, await self._call(segments.scan), on_loss)

    async def note_gone(self, status: ConsoleStatus) -> None:
        """Leave the last status of a console that has no spool, such as a log file."""
        await self._call(lambda: _save_status(spool_folder(self._root, status.source), status))

    async def run(self) -> None:
        """Flush regularly until cancelled."""
        began = retry_at = self._clock.monotonic()
        dirty: list[Spool] = []
        while True:
            period_s = min(max(len(dirty) * FLUSH_S_PER_SPOOL, FLUSH_S), MAX_FLUSH_S)
            await self._clock.sleep(began + period_s - self._clock.monotonic())
            began, dirty = self._clock.monotonic(), list(self._dirty)
            for start in range(0, len(dirty), FLUSH_GROUP):
                await asyncio.shield(self._write(dirty[start : start + FLUSH_GROUP]))
            if not self._failing:
                retry_at = began + RETRY_S
            elif began >= retry_at:
                await self._retry()
                retry_at = began + RETRY_S

    async def probe(self) -> None:
        """Return once the thread has done all that it was given so far."""
        await self._call(lambda: None)

    def close(self) -> None:
        """Start writing what is left. The thread ends with this object."""
        if self._dirty:
            self._write(list(self._dirty))

    async def _retry(self) -> None:
        quiet = [spool for spool in self._failing if not spool._unwritten_bytes]
        writable = takewhile(lambda spool: spool._segments.can_write(), quiet)
        for spool in await self._call(lambda: list(writable)):
            self._note_success(spool)

    def _call(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    def _write(self, spools: list[Spool]) -> asyncio.Future[list[tuple[int, OSError | None]]]:
        batch = [(spool, *spool._take()) for spool in spools]
        for spool in spools:
            self._dirty.pop(spool, None)

        def account(done: asyncio.Future[list[tuple[int, OSError | None]]]) -> None:
            for (spool, _, data), (lost, error) in zip(batch, done.result(), strict=True):
                spool._unwritten_bytes -= len(data)
                self._unwritten_bytes -= len(data)
                if error:
                    self._note_failure(spool, error.strerror or str(error))
                    spool._on_loss(lost)
                elif data and self._failing:
                    self._note_success(spool)

        written = self._call(lambda: [each._segments.write(at, data) for each, at, data in batch])
        written.add_done_callback(account)
        return written

    def _note_failure(self, spool: Spool, reason: str) -> None:
        self._failing.add(spool)
        self._problem.set(reason)

    def _note_success(self, spool: Spool) -> None:
        self._failing.discard(spool)
        if not self._failing:
            self._problem.clear()
