"""A cursor over a stream, which either skips from trigger to trigger or cuts every line."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, count

from oopswatch.kernel.limits import (
    LOOK_BACK_BYTES,
    LOOK_BACK_LINES,
    MAX_EPISODE_BYTES,
    MAX_LINE_BYTES,
)
from oopswatch.kernel.scan.triggers import Triggers

Line = tuple[str, int, int, int]
"""A line without its terminator, its number (counted at LF), and where it starts and ends."""

MAX_LOAD_BYTES = 64 * 1024
"""Input is loaded in slices that stay in the CPU's cache, and that malloc need not map afresh."""

_BATCH_BYTES = 2048
"""Lines are cut a few at a time, since the caller may soon go back to skipping."""

_HISTORY_BYTES = LOOK_BACK_BYTES + 1
"""One more, to tell whether the look-back starts with a whole line."""

_HALF_LINE = MAX_LINE_BYTES // 2
_ELISION = b" [...] "
_CR = ord("\r")

_UPTIME = re.compile(rb"\[ *(\d{1,12}\.\d{3,9})\]")
_CLOCKS = ((_UPTIME, 1), (re.compile(rb",(\d{1,18}),[-c+][,;]"), 1e6))
"""An uptime as the console prints it and as /dev/kmsg does, each with its units in a second."""

_CLOCKS_AFTER_A_SECOND = (
    (re.compile(rb"\[ *+([1-9]\d{0,11}\.\d{3,9})\]"), 1),
    (re.compile(rb",(\d{7,18}),[-c+][,;]"), 1e6),
)
"""These pass over the hundreds of lines of a boot's first second by themselves."""


class Scanner:
    """Holds the whole lines that were loaded last, and a few before them to look back at.

    Call `load`, then `next_candidate` or `next_lines` until `at_end`, then `trim`.
    """

    def __init__(
        self, triggers: Triggers, limits_hit: Counter[str], position: int = 0, number: int = 1
    ) -> None:
        self.triggers = triggers
        self.unfinished_line = b""
        """What has come since the last terminator."""
        self._limits_hit = limits_hit
        self._buffer = bytearray()
        self._cursor = 0
        self._hits: list[int] = []
        """The indexes of the triggers ahead, the nearest last."""
        self._start = position
        """The position in the stream of the buffer's first byte."""
        self._floor = position
        self._numbered = (0, number)
        """An index, and the number of the line there."""
        self._next_number = number
        self._elided = 0
        """Bytes dropped from the middle of the unfinished line."""
        self._gap = (0, 0)
        """The index after a line that lost its middle, and how many bytes it lost."""
        self._intact_from = position
        self.keeps_uptime = False
        """Whether `last_uptime` must know of the lines that are no longer held."""
        self._dropped_uptime_s: float | None = None

    @property
    def position(self) -> int:
        """Where the first line that has not been cut or skipped starts."""
        return self._position_of(self._cursor)

    @property
    def at_end(self) -> bool:
        """Whether all that was loaded has been cut or skipped."""
        return self._cursor == len(self._buffer)

    def load(self, data: bytes) -> None:
        """Take the next bytes of the stream."""
        end = data.rfind(b"\n") + 1
        end = data.rfind(b"\r", end) + 1 or end
        if end:
            block, self.unfinished_line = self.unfinished_line + memoryview(data)[:end], b""
            start = len(self._buffer)
            self._buffer += block
            if hits := self.triggers.find(block):
                self._hits = sorted([start + hit for hit in hits], reverse=True)
            self._numbered = (start, self._next_number)
            self._next_number += _count_lines(block)
            if self._elided:
                self._gap, self._elided = (_line_end(self._buffer, start), self._elided), 0
        self._hold(data[end:])

    def next_candidate(
        self, uptimes: Iterable[tuple[float, float]] = (), also: re.Pattern[bytes] | None = None
    ) -> Line | None:
        """Skip past the next line that holds a trigger, an uptime in one of the ranges, or `also`.

        Returns it without a number.
        """
        buffer, hits = self._buffer, self._hits
        while hits and hits[-1] < self._cursor:
            hits.pop()
        hit = hits[-1] if hits else len(buffer)
        for each in uptimes:
            hit = self._first_uptime(*each, hit)
        if also and (found := also.search(buffer, self._cursor, hit)):
            hit = found.start()
        if hit == len(buffer):
            self._cursor = hit
            return None
        start = buffer.rfind(b"\n", self._cursor, hit) + 1 or self._cursor
        start = buffer.rfind(b"\r", start, hit) + 1 or start
        self._cursor = end = _line_end(buffer, hit)
        text = _shorten(buffer[start : end - 1]).decode(errors="replace")
        return text, 0, self._position_of(start), self._position_of(end)

    def last_uptime(self, host: str | None, before: int) -> float | None:
        """The last timestamp before a position. A host's is looked for only in recent lines."""
        end = max(self._index_of(before), 0)
        if host:
            recent = self._buffer[max(end - _HISTORY_BYTES, 0) : end].splitlines()
            own = b"\n".join(line for line in recent if f" {host} ".encode() in line)
            return _last_uptime(own, len(own))
        return _last_uptime(self._buffer, end) or self._dropped_uptime_s

    def next_lines(self) -> Iterable[Line]:
        """Cut the next few lines. To leave some of them unread, `seek` back."""
        buffer, start = self._buffer, self._cursor
        stop = _line_end(buffer, min(start + _BATCH_BYTES, len(buffer) - 1))
        gap, lost = self._gap
        if start < gap <= stop:
            stop = gap
        else:
            lost = 0
        self._cursor = stop
        number, position = self._number_at(start), self._position_of(start)
        after_cr = start > 0 and buffer[start - 1] == _CR
        data = bytes(buffer[start:stop])
        if after_cr or _CR in data or len(data) > MAX_LINE_BYTES or not data.isascii():
            return self._cut_one_by_one(data, number, position, after_cr, lost)
        texts = data[:-1].decode().split("\n")
        starts = list(accumulate([len(text) + 1 for text in texts], initial=position))
        return zip(texts, count(number), starts, starts[1:], strict=False)

    def seek(self, position: int) -> None:
        """Move to a position among the lines that are held."""
        self._cursor = self._index_of(position)

    def forget_before(self, position: int) -> None:
        """Keep the look-back from reaching lines that have been dealt with."""
        self._floor = max(self._floor, position)

    def look_back_start(self) -> int:
        """The furthest back that `rewind` could go from here."""
        return self._position_of(self._furthest_back())

    def rewind(self, *, far: bool) -> None:
        """Move back over a report's preamble. With `far`, or inside a stack, go further."""
        start = self._furthest_back()
        if not far:
            nearest = self._lines_back(LOOK_BACK_LINES, start)
            if self._buffer.find(b"+0x", nearest, self._cursor) < 0:
                start = nearest
        self._cursor = start

    def before(self, lines: int) -> bytes:
        """The last few lines before the cursor, as far as the look-back reaches."""
        return bytes(self._buffer[self._lines_back(lines, self._furthest_back()) : self._cursor])

    def recent(self) -> list[str]:
        """The latest whole lines, whether they were cut or skipped."""
        lines = self._buffer[self._recent_start() : self._cursor].splitlines()
        return [line.decode(errors="replace") for line in lines]

    def since(self, position: int) -> tuple[bytes, int] | None:
        """The whole lines from a position on, and the first one's number, if all are held."""
        if position < max(self._start, self._intact_from):
            return None
        index = self._index_of(position)
        return bytes(self._buffer[index:]), self._number_at(index)

    def trim(self, keep_from: int | None = None) -> None:
        """Drop the lines that are too old for the look-back, except those from `keep_from` on."""
        if self._gap[1]:
            self._intact_from = self._position_of(self._gap[0])
            self._start, self._gap = self._start + self._gap[1], (0, 0)
        excess = len(self._buffer) - _HISTORY_BYTES
        if keep_from is not None and self.position - keep_from <= MAX_EPISODE_BYTES:
            excess = min(excess, keep_from - self._start - 1)
        # Only now and then: with a thousand consoles, this memory is never in the cache.
        if excess > _HISTORY_BYTES // 2:
            if self.keeps_uptime:
                self._dropped_uptime_s = (
                    _last_uptime(self._buffer, excess) or self._dropped_uptime_s
                )
            self._buffer = self._buffer[excess:]  # `del` would keep the memory.
            self._start += excess
            self._cursor -= excess
            self._numbered = (self._cursor, self._next_number)
        self._hits.clear()

    def _first_uptime(self, lowest_s: float, below_s: float, end: int) -> int:
        """The index of the next timestamp in a range, or else `end`."""
        for pattern, per_second in _CLOCKS_AFTER_A_SECOND if lowest_s >= 1 else _CLOCKS:
            stamps = pattern.finditer(self._buffer, self._cursor, end)
            found = (each for each in stamps if lowest_s <= float(each[1]) / per_second < below_s)
            end = next((each.start() for each in found), end)
        return end

    def _hold(self, data: bytes) -> None:
        self.unfinished_line = line = self.unfinished_line + data
        excess = len(line) - 2 * MAX_LINE_BYTES
        if excess > 0:
            self.unfinished_line = line[:MAX_LINE_BYTES] + line[-MAX_LINE_BYTES:]
            self._limits_hit["line_length"] += not self._elided
            self._elided += excess

    def _cut_one_by_one(
        self, data: bytes, number: int, position: int, after_cr: bool, lost: int
    ) -> Iterator[Line]:
        """CR ends a line as LF does, but CRLF is one terminator wherever a chunk ends."""
        for raw in data.splitlines(keepends=True):
            text = raw.rstrip(b"\r\n")
            if text or not (after_cr or raw[0] == _CR):
                end = position + len(text) + 1
                if len(text) > MAX_LINE_BYTES:
                    self._limits_hit["line_length"] += not lost
                    text, end = _shorten(text), end + lost
                yield text.decode(errors="replace"), number, position, end
            after_cr = raw[-1] == _CR
            number += not after_cr
            position += len(raw)

    def _furthest_back(self) -> int:
        size = self.position - self._floor
        return self._cursor - max(0, size) if size <= LOOK_BACK_BYTES else self._recent_start()

    def _lines_back(self, lines: int, limit: int) -> int:
        """The index at which the last few lines before the cursor start, or else `limit`."""
        start = self._cursor
        for _ in range(lines):
            start = self._buffer.rfind(b"\n", limit, max(limit, start - 1)) + 1 or limit
        return start

    def _recent_start(self) -> int:
        start = self._cursor - _HISTORY_BYTES
        return min(_line_end(self._buffer, start), self._cursor) if start >= 0 else 0

    def _number_at(self, index: int) -> int:
        known, number = self._numbered
        number += _count_lines(self._buffer[known:index]) - _count_lines(self._buffer[index:known])
        self._numbered = (index, number)
        return number

    def _position_of(self, index: int) -> int:
        gap, lost = self._gap
        return self._start + index + (lost if index >= gap else 0)

    def _index_of(self, position: int) -> int:
        gap, lost = self._gap
        index = position - self._start
        return index - lost if index >= gap else index


def _last_uptime(data: bytes | bytearray, end: int) -> float | None:
    """The last timestamp before `end`, but for the zeros that come before a banner."""
    size = 256
    while end := data.rfind(b"]", 0, end) + 1:
        start = data.rfind(b"\n", 0, max(end - size, 0)) + 1
        for stamp in reversed(_UPTIME.findall(data, start, end)):
            if uptime_s := float(stamp):
                return uptime_s
        end, size = start, size * 8
    return None


def _count_lines(data: bytes | bytearray) -> int:
    # Over twice as fast as `count`, which compares a byte at a time.
    return len(data) - len(data.replace(b"\n", b""))


def _line_end(buffer: bytearray, start: int) -> int:
    """The index just past the first terminator at or after `start`."""
    end = buffer.find(b"\n", start) + 1 or len(buffer)
    return buffer.find(b"\r", start, end) + 1 or end


def _shorten(line: bytes | bytearray) -> bytes:
    if len(line) > MAX_LINE_BYTES:
        line = line[:_HALF_LINE] + _ELISION + line[-_HALF_LINE:]
    return bytes(line)
