"""Drops what a restarted `dmesg -w` or `kubectl logs` prints a second time. It does no I/O."""

import re

TAIL_BYTES = 512
"""How much of a run's end is kept. With their timestamps, no other boot prints these lines."""

QUIET_S = 1.0
MAX_HOLD_S = 10.0
MAX_HELD_BYTES = 4 * 1024 * 1024
"""A replay comes in one burst. These bound how long output is held while it is searched."""

_RUNNING_CLOCK = re.compile(rb"\[ *\d+\.(?!0{6})\d{6}\]")


class ReplayFilter:
    """Filters one run's output: if the previous run's tail occurs in it, all up to there is old.

    Nothing is dropped on a guess. Held output in which the tail does not occur is passed on.
    """

    def __init__(self, previous_tail: bytes) -> None:
        self._sought = previous_tail
        self._held = bytearray()
        self._tail = b""
        self._began_at = 0.0
        self.deadline: float | None = None
        """When to call `release`."""

    @property
    def distinct_tail(self) -> bytes | None:
        """The end of this run's output, if it is distinct enough to be recognised."""
        return self._tail if _RUNNING_CLOCK.search(self._tail) else None

    @property
    def ends_mid_line(self) -> bool:
        return self._tail[-1:] not in (b"", b"\n")

    def take(self, data: bytes, now: float) -> bytes:
        """The output that is now known to be new."""
        self._tail = (self._tail + data[-TAIL_BYTES:])[-TAIL_BYTES:]
        if not (self._sought and data):
            return data
        if not self._held:
            self._began_at = now
        unsearched = max(0, len(self._held) - len(self._sought))
        self._held += data
        if (found := self._held.find(self._sought, unsearched)) >= 0:
            del self._held[: found + len(self._sought)]
        elif len(self._held) <= MAX_HELD_BYTES:
            self.deadline = min(now + QUIET_S, self._began_at + MAX_HOLD_S)
            return b""
        return self.release()

    def release(self) -> bytes:
        """Stop looking, and return what was held."""
        held, self._held, self._sought, self.deadline = self._held, bytearray(), b"", None
        return bytes(held)
