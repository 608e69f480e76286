"""Step 1: find the few places in a stream worth reading, and cut only those into lines."""

from collections import Counter
from collections.abc import Callable, Iterator

from oopswatch.kernel.limits import LOOK_BACK_BYTES, MAX_LINE_BYTES
from oopswatch.kernel.triggers import find_triggers, has_trigger

Line = tuple[bytes, int, int, int]
"""A line without its terminator, its number (counted at LF), and where it starts and ends."""

_SLICE_BYTES = 256 * 1024
"""Input is taken in slices that stay in the CPU's cache."""

_HISTORY_BYTES = LOOK_BACK_BYTES + 1
"""One more, to tell whether the look-back starts with a whole line."""

_NEAREST_LINES = 24
"""The usual look-back: a report's preamble, and the context that is kept with it."""

_HALF_LINE = MAX_LINE_BYTES // 2
_ELISION = b" [...] "
_CR = ord("\r")


class Scanner:
    """Skips harmless text while asleep; yields every line while awake.

    It wakes when `wakes` accepts a line that holds a trigger, and yields the look-back first.
    """

    def __init__(self, position: int, wakes: Callable[[bytes], bool], hit: Counter[str]) -> None:
        self.position = position
        """Where the first line that has not been yielded or skipped starts."""
        self.awake = False
        self.woke_at = position
        """Where the line that woke it starts."""
        self.rewound_to = position
        """Where the look-back before that line starts."""
        self._wakes = wakes
        self._limits_hit = hit
        self._floor = position
        self._history = bytearray()
        self._number = 1
        self._partial = b""
        self._elided = 0

    @property
    def unfinished_line(self) -> bytes:
        """What has come since the last terminator."""
        return self._partial

    def sleep(self, floor: int) -> None:
        """Go back to skipping. Lines that start before `floor` are never yielded again."""
        self.awake = False
        self._floor = max(self._floor, floor)

    def look_back(self) -> bytes:
        """The whole lines before `position` that waking up now would read again."""
        size = self.position - self._floor
        if size <= LOOK_BACK_BYTES:
            return bytes(self._history[len(self._history) - size :])
        return self.recent()

    def recent(self) -> bytes:
        """The latest whole lines, whether or not they were yielded."""
        lines = bytes(self._history[-_HISTORY_BYTES:])
        return lines[_line_end(lines, 0) :] if len(lines) > LOOK_BACK_BYTES else lines

    def close(self) -> Iterator[Line]:
        """The last line, if it had no terminator."""
        return self.lines(b"\n" if self._partial else b"")

    def passes_over(self, data: bytes) -> bool:
        """A short cut for most reads: skip them if they are harmless. If not, call `lines`."""
        end = data.rfind(b"\n") + 1
        if self.awake or self._elided or not end or len(data) > 2 * MAX_LINE_BYTES:
            return False
        lines, rest = self._partial + data[:end], data[end:]
        if has_trigger(lines) or b"\r" in rest:
            return False
        self._pass(lines)
        self._partial = rest
        return True

    def lines(self, data: bytes) -> Iterator[Line]:
        """The lines worth reading. The caller may put the scanner to sleep between any two."""
        for start in range(0, len(data), _SLICE_BYTES):
            piece = data[start : start + _SLICE_BYTES]
            end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
            if end:
                block, self._partial = self._partial + piece[:end], b""
                if self._elided:
                    long_line = _line_end(block, 0)
                    yield from self._read(block[:long_line])
                    self.position += self._elided
                    block, self._elided = block[long_line:], 0
                yield from self._read(block)
            self._hold(piece[end:])

    def _hold(self, data: bytes) -> None:
        self._partial += data
        excess = len(self._partial) - 2 * MAX_LINE_BYTES
        if excess > 0:
            self._partial = self._partial[:MAX_LINE_BYTES] + self._partial[-MAX_LINE_BYTES:]
            self._limits_hit["line_length"] += not self._elided
            self._elided += excess

    def _read(self, block: bytes) -> Iterator[Line]:
        done = 0
        triggers: Iterator[int] | None = None
        while done < len(block):
            if self.awake:
                # A little at a time, since the scanner may fall asleep long before the end.
                stop = _line_end(block, min(done + 2 * LOOK_BACK_BYTES, len(block) - 1))
                before = self.position
                yield from self._cut(block[done:stop])
                done += self.position - before
            else:
                triggers = triggers or iter(find_triggers(block))
                done = self._skip(block, done, triggers)
                if done < len(block):
                    self.awake, self.woke_at = True, self.position
                    yield from self._cut(self._rewind(block[done : _line_end(block, done)]))

    def _skip(self, block: bytes, start: int, triggers: Iterator[int]) -> int:
        """Pass over `block` up to the next line that wakes the scanner, and say where that is."""
        tried = start
        for trigger in triggers:
            if trigger >= tried:
                breaks = (block.rfind(b"\n", tried, trigger), block.rfind(b"\r", tried, trigger))
                stop, tried = max(tried - 1, *breaks) + 1, _line_end(block, trigger)
                if self._wakes(_shorten(block[stop : tried - 1])):
                    break
        else:
            stop = len(block)
        self._pass(block[start:stop])
        return stop

    def _pass(self, lines: bytes) -> None:
        self.position += len(lines)
        # Over twice as fast as `count`, which compares a byte at a time and outlasts the search.
        self._number += len(lines) - len(lines.replace(b"\n", b""))
        self._remember(lines)

    def _rewind(self, waking_line: bytes) -> bytes:
        lines = self.look_back()
        nearest = b"".join(lines.splitlines(keepends=True)[-_NEAREST_LINES:])
        # More is needed only for a stack under way, or for the last words before the firmware's.
        if b"+0x" not in nearest and b"Linux version" not in waking_line:
            lines = nearest
        self.position -= len(lines)
        self.rewound_to = self.position
        self._number -= lines.count(b"\n")
        del self._history[len(self._history) - len(lines) :]
        return lines

    def _cut(self, lines: bytes) -> Iterator[Line]:
        """CR ends a line as LF does, but CRLF is one terminator wherever a chunk ends."""
        start = self.position
        after_cr = self._history.endswith(b"\r")
        for raw in lines.splitlines(keepends=True):
            text, number, position = raw.rstrip(b"\r\n"), self._number, self.position
            is_line = text or not (after_cr or raw == b"\r" or raw == b"\r\n")
            after_cr = raw[-1] == _CR
            self._number += not after_cr
            self.position += len(raw)
            end = position + len(text) + 1
            if len(text) > MAX_LINE_BYTES:
                self._limits_hit["line_length"] += not self._elided
                text, end = _shorten(text), end + self._elided
            if is_line:
                yield text, number, position, end
                if not self.awake:
                    break
        self._remember(lines[: self.position - start])

    def _remember(self, lines: bytes) -> None:
        if len(lines) >= _HISTORY_BYTES:
            self._history[:] = lines[-_HISTORY_BYTES:]
            return
        self._history += lines
        # Trimmed only now and then: with a thousand consoles, this memory is never in the cache.
        if len(self._history) > 2 * _HISTORY_BYTES:
            del self._history[:-_HISTORY_BYTES]


def _line_end(block: bytes, start: int) -> int:
    """Just past the first terminator at or after `start`."""
    end = block.find(b"\n", start) + 1 or len(block)
    return block.find(b"\r", start, end) + 1 or end


def _shorten(line: bytes) -> bytes:
    if len(line) <= MAX_LINE_BYTES:
        return line
    return line[:_HALF_LINE] + _ELISION + line[-_HALF_LINE:]
