"""The read path: a source appends to a stream, and the scheduler has it parsed slice by slice."""

import asyncio
import math
import random
from abc import abstractmethod
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from oopswatch.consoles.spool import Spool
from oopswatch.intake.committer import Committer, Parsed
from oopswatch.intake.parsing import StreamParser
from oopswatch.intake.scheduler import BEAT_S, Job, Scheduler
from oopswatch.intake.status import StatusTracker
from oopswatch.kernel import RECONNECTED, may_be_urgent
from oopswatch.runtime.clock import Clock
from oopswatch.runtime.tasks import Tasks
from oopswatch.sources.stream.share import Share

GATHER_S = 0.7
GATHER_BYTES = 16 * 1024
"""How far quiet text is gathered, as a call to the parser costs far more than its bytes do. It is
less than an action waits for a reboot to show."""

GATHER_REPORT_S = 0.1
"""Likewise for a report, whose wait for late lines counts from the time of the read."""

SLICE_S = 0.002
MIN_SLICE_BYTES = 4 * 1024
MAX_SLICE_BYTES = 128 * 1024
"""A slice is sized to take about SLICE_S, going by the one before."""

LARGE_READ_BYTES = 1024
"""After a read of this size, the source may well have more."""

BUFFER_BYTES = 32 * 1024
"""What a spooled stream keeps in memory for the parser. The rest is read back from the spool."""

UNSPOOLED_BUFFER_BYTES = 1024 * 1024
"""What it keeps while the spool cannot be written."""

CURSOR_SAVE_S = 60.0
"""How often a cursor is saved when there is no crash to save it with. Reading again is harmless,
so this only bounds the work after kill -9."""


class StreamParts(NamedTuple):
    """What a console gives to each of its streams."""

    status: StatusTracker
    committer: Committer
    scheduler: Scheduler
    tasks: Tasks
    clock: Clock


class ScheduledStream(Job):
    """The bytes of one console, between their source and the parser."""

    def __init__(self, parser: StreamParser, parts: StreamParts) -> None:
        self._parser = parser
        self._status, self._committer, self._scheduler, self._tasks, self._clock = parts
        self.offset = parser.offset
        """Where in the stream the next byte belongs."""
        self._buffer = bytearray()
        """The bytes from the parser's offset on. A spool may have more."""
        self._input_ends: deque[int] = deque()
        """Offsets at which an input ended, and which the parser has yet to reach."""
        self._last_read_bytes = self._slice_bytes = 0
        """The size of the last slice."""
        self.read_at = self._clock.monotonic()
        self._has_unread: Callable[[], bool] | None = None
        """None for a source that is polled, and so says itself when it was silent."""
        self._silent_until = -math.inf
        self._parse_at = self._save_at = math.inf
        self._is_blocked = False
        """True while parsing waits for the store or the spool."""
        self._drained = asyncio.Event()
        self._is_closed = False

    @property
    def is_behind(self) -> bool:
        """Whether the parser has input waiting."""
        return self._parser.offset < self.offset or bool(self._input_ends)

    @property
    def has_backlog(self) -> bool:
        """Whether more waits to be read, parsed or stored than a busy console always has."""
        if self.offset - self._parser.offset > GATHER_BYTES or self._committer.is_busy:
            return True
        if self._last_read_bytes < LARGE_READ_BYTES:
            return False
        return self._has_unread() if self._has_unread else self.read_at > self._silent_until

    @property
    def was_silent(self) -> bool:
        """Whether nothing has come since a silence was noticed, in this run or an earlier one."""
        return self._parser.silent_at is not None and self.offset <= self._parser.silent_at

    def silent_until(self, when: float) -> None:
        self._silent_until = when
        if self._parser.deadline is not None:
            self._run_soon()

    async def drain(self) -> None:
        """Return once the parser has caught up."""
        while self.is_behind and not self._is_closed:
            self._drained.clear()
            self._run_soon()
            await self._drained.wait()

    def end_input(self) -> None:
        if not self.is_behind:
            self._parser.end_input()
            self._save_soon()
        elif not self._input_ends or self._input_ends[-1] != self.offset:
            self._input_ends.append(self.offset)
            self._run_soon()

    def report_silence(self, seconds: float) -> None:
        """Report as a crash that the console has printed nothing for this long."""
        self._parser.report_silence(seconds)
        self._save_soon()

    def close(self) -> None:
        """Commit what was parsed, and parse no more. The next run reads the rest again."""
        has_news = self._parser.found or self._parser.boots or self._save_at < math.inf
        # With a report open, a file's follower has just added the report's text to its bookmark.
        if not self._is_closed and (has_news or self._parser.deadline is not None):
            self._commit()
        self._is_closed = True
        self._drained.set()

    def step(self, now: float) -> bool:
        if self._is_closed:
            return False
        # Any other step that parsed would start a second series of timers, which never ends.
        is_due = now >= self._parse_at and not self._is_blocked
        if is_due and self.is_behind:
            self._parse_next(now)
        if not (is_behind := self.is_behind):
            self._parse_at = math.inf
            self._drained.set()
            if self._parser.deadline is not None:
                self._flush()
                self._tick_if_silent(now)
            self.is_urgent = self._parser.deadline is not None
        if self._parser.found or self._parser.has_urgent_boot or now >= self._save_at:
            self._commit()
        return is_behind and is_due and not self._is_blocked

    def _note_read(self, data: bytes) -> None:
        """Count bytes that were appended, and have them parsed."""
        self.read_at = now = self._clock.monotonic()
        self._last_read_bytes = size = len(data)
        self._status.count_read(size)
        self.offset += size
        self.is_urgent = self.is_urgent or may_be_urgent(data)
        parse_at = now + (GATHER_REPORT_S if self.is_urgent else GATHER_S)
        if len(self._buffer) >= GATHER_BYTES or self._parse_at <= now:
            self._run_soon()
        elif parse_at < self._parse_at:
            self._parse_at = parse_at
            self._scheduler.run_at(self, parse_at)

    def _parse_next(self, now: float) -> None:
        parser, ends = self._parser, self._input_ends
        if ends and ends[0] <= parser.offset:
            ends.popleft()
            parser.end_input()
            self._save_at = now
        elif self._committer.is_full or not self._buffer:
            self._is_blocked = True
            self._tasks.start(self._unblock())
        else:
            size = _next_slice_bytes(self._slice_bytes, self.last_step_s)
            size = size if parser.deadline is not None else max(size, GATHER_BYTES)
            data = bytes(self._buffer[: min(size, ends[0] - parser.offset) if ends else size])
            self._slice_bytes = len(data)
            del self._buffer[: len(data)]
            parser.feed(data, self.read_at)
            self._save_later(now)

    async def _unblock(self) -> None:
        await self._committer.wait_for_room()
        if not self._buffer:
            await self._refill()
        self._is_blocked = False
        self._run_soon()

    async def _refill(self) -> None:
        """Put the bytes at the parser's offset in the buffer, if they were kept elsewhere."""

    def _tick_if_silent(self, now: float) -> None:
        parser = self._parser
        if self._has_unread and now >= (parser.deadline or math.inf) and not self._has_unread():
            self._silent_until = now
        if self._silent_until >= (parser.deadline or math.inf):
            parser.tick(self._silent_until)
        if self._has_unread and parser.deadline is not None:
            self._scheduler.run_at(self, max(parser.deadline, now))

    def _run_soon(self) -> None:
        self._parse_at = -math.inf
        self._scheduler.run_soon(self, self._clock.monotonic())

    def _save_soon(self) -> None:
        self._save_at = -math.inf
        self._run_soon()

    def _save_later(self, now: float) -> None:
        if self._save_at == math.inf:
            # Saves in one second share a transaction. They are spread over many seconds, so that
            # a crash never waits behind those of all consoles.
            self._save_at = math.floor(now + random.uniform(CURSOR_SAVE_S / 2, CURSOR_SAVE_S))
            self._scheduler.run_at(self, self._save_at)

    def _commit(self) -> None:
        parser = self._parser
        cursor = parser.cursor(self._bookmark_at)
        cursor = cursor and cursor._replace(spooled_to=self.offset)
        batch = Parsed(cursor, parser.found, self._flush(), parser.boots, parser.read_by)
        parser.found, parser.boots, parser.has_urgent_boot = [], [], False
        self._save_at = math.inf
        self._committer.add(parser.key, batch)

    @abstractmethod
    def _bookmark_at(self, offset: int) -> str | None:
        """What the source needs, beside the cursor's offset, to go on after a restart."""

    def _flush(self) -> Awaitable[object] | None:
        """Start making sure that what was read so far can be read again after a restart."""
        return None


class SpooledStream(ScheduledStream):
    """A `LiveStream`: bytes that cannot be read a second time, and so are kept in a spool.

    If the source has bookmarks, every commit saves the latest one and where the spool then ended.
    The next run cuts the spool back to there, so that it and the source meet exactly.
    """

    def __init__(
        self,
        parser: StreamParser,
        parts: StreamParts,
        spool: Spool,
        share: Share | None,
        *,
        bookmarked: bool,
    ) -> None:
        super().__init__(parser, parts)
        self._spool, self._share = spool, share
        self.bookmark = parser.saved.bookmark
        if spool.end < parser.reached:
            # The spool lost its end. Using those offsets again would repeat crash ids.
            spool.skip_to(parser.reached)
        self.offset, parser.backlog = spool.end, (spool.end, spool.last_written)
        self._has_unread = None if bookmarked else _nothing_unread
        self._run_soon()

    @property
    def is_flooded(self) -> bool:
        """Whether parsing works, yet is so far behind that output would soon be lost."""
        behind = self.offset - self._parser.offset
        if behind <= BUFFER_BYTES:
            return False
        room = self._spool.max_bytes if self._spool.is_working else UNSPOOLED_BUFFER_BYTES
        return behind > room // 2 and not (self._is_blocked and self._committer.is_stalled)

    @contextmanager
    def connected(self, has_unread: Callable[[], bool]) -> Iterator[None]:
        self._has_unread = has_unread
        self._run_soon()
        try:
            yield
        finally:
            self._has_unread = _nothing_unread

    def append(self, data: bytes, bookmark: str | None = None) -> None:
        if bookmark is not None and bookmark != self.bookmark:
            if self.bookmark is None:  # Without one, the next run would read all history.
                self._save_soon()
            self._save_later(self._clock.monotonic())
            self.bookmark = bookmark
        if not data:
            return
        if self._share:
            self._share.show(data)
        buffered = len(self._buffer)
        if self._parser.offset + buffered == self.offset and (
            buffered < BUFFER_BYTES
            or (buffered < UNSPOOLED_BUFFER_BYTES and not self._spool.is_working)
        ):
            self._buffer += data
        self._spool.append(data)
        self._note_read(data)

    async def feed(self, data: bytes, bookmark: str | None = None) -> None:
        self.append(data, bookmark)
        await self.drain()

    def reconnected(self) -> None:
        self.append(f"\n{RECONNECTED}\n".encode())

    async def report_reboot(self, boot_id: str, kernel: str, last_lines: bytes | None) -> None:
        if not last_lines:
            start, tail = await self._spool.read(max(self.offset - BUFFER_BYTES, 0), BUFFER_BYTES)
            last_lines = tail.partition(b"\n")[2] if start else tail
        self._parser.report_reboot(boot_id, kernel, last_lines)
        self._commit()

    def set_origin(self, boot_id: str | None = None, written_at: float | None = None) -> None:
        if (boot_id, written_at) != self._parser.origin:
            self.end_input()
            self._parser.origin = boot_id, written_at

    async def _refill(self) -> None:
        parser = self._parser
        start, data = await self._spool.read(parser.offset, BUFFER_BYTES + 4 * self._slice_bytes)
        if start > parser.offset:
            if (unparsed := start - max(parser.offset, parser.reached)) > 0:
                self._status.lost("spool_overrun", unparsed)
            parser.end_input(resume_at=start)
            self._save_soon()
        self._buffer += data

    def _bookmark_at(self, offset: int) -> str | None:
        return self.bookmark

    def _flush(self) -> Awaitable[object]:
        return self._spool.flush()


class FileStream(ScheduledStream):
    """A `ReplayableStream`. The source keeps the bytes, so it can simply be made to wait."""

    def __init__(
        self, parser: StreamParser, parts: StreamParts, bookmark_at: Callable[[int], str]
    ) -> None:
        super().__init__(parser, parts)
        self.bookmark, self._source_bookmark_at = parser.saved.bookmark, bookmark_at
        self._opened_at = self._clock.now()

    @property
    def deadline(self) -> float | None:
        deadline = self._parser.deadline
        is_step_due = self.is_behind or (deadline is not None and deadline <= self._silent_until)
        return self._clock.monotonic() + BEAT_S if is_step_due else deadline

    async def feed(self, data: bytes, written_at: float | None = None) -> None:
        last_output = written_at or self._status.last_output
        if data:
            self._buffer += data
            self._note_read(data)
            if written_at and written_at < self._opened_at:
                self._parser.backlog = self.offset, written_at
        self._status.last_output = last_output  # What is read now may be old, as after a restart.
        await self.drain()

    def skip_to(self, offset: int, *, replaced: bool) -> None:
        if replaced:
            self._parser.next_generation(offset)
        else:
            self._parser.end_input(resume_at=offset)
        self.offset = offset
        self._save_soon()

    def _bookmark_at(self, offset: int) -> str:
        return self._source_bookmark_at(offset)


def _next_slice_bytes(last_bytes: int, cpu_s: float) -> int:
    growth = 2.0 if 2 * cpu_s < SLICE_S else SLICE_S / cpu_s
    return min(max(int(last_bytes * growth), MIN_SLICE_BYTES), MAX_SLICE_BYTES)


def _nothing_unread() -> bool:
    return False
