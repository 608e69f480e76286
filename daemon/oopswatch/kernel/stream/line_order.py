"""Turns round a saved log that has its newest line first, as `journalctl -r`, Loki or Kibana do."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice, pairwise

from oopswatch.kernel.events.crash import Crash
from oopswatch.kernel.limits import MAX_REVERSED_BYTES, ORDER_SAMPLE_BYTES

_CLOCK = re.compile(rb"\n[^\n]{0,40}?(\d\d:\d\d:\d\d(?:\.\d+)?|\[ *\d+\.\d+\])")
_IN_EVERY_DUMP = re.compile(rb"( PID: )|(Call [Tt]race:)|(  [\w.]{1,99}\+0x)")
"""A task, a heading and a frame, in the order printed. A whole report can have one date."""

_MAJORITY = 3


class TooLargeError(ValueError):
    """The message is for people."""


class LineOrder:
    """One log's chunks, with its oldest line first."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._reversed_lines = 0

    def __iter__(self) -> Iterator[bytes]:
        """Raises TooLargeError if the log must be turned round, and is too large to hold."""
        head = self._read(ORDER_SAMPLE_BYTES)
        if not _is_newest_first(head[:ORDER_SAMPLE_BYTES]):
            return chain([head], self._chunks)
        whole = head + self._read(MAX_REVERSED_BYTES)
        if len(whole) > MAX_REVERSED_BYTES:
            limit = f"{MAX_REVERSED_BYTES >> 20} MiB"
            raise TooLargeError(
                f"it has its newest line first, and is over {limit}: pass it through tac"
            )
        lines = whole.removesuffix(b"\n").split(b"\n")
        self._reversed_lines = len(lines)
        return iter([b"\n".join(reversed(lines))])

    def renumbered(self, crash: Crash) -> Crash:
        """The crash with its lines counted in the log as it was saved."""
        if not (count := self._reversed_lines):
            return crash
        return replace(crash, lines=tuple(count + 1 - each for each in reversed(crash.lines)))

    def _read(self, least: int) -> bytes:
        data = bytearray()
        while len(data) < least and (chunk := next(self._chunks, None)) is not None:
            data += chunk
        return bytes(data)


def _is_newest_first(sample: bytes) -> bool:
    parts = groupby(each.lastindex for each in _IN_EVERY_DUMP.finditer(sample))
    order = [part for part, _ in islice(parts, 3)]
    if order == [1, 2, 3]:  # Whatever the dates above it say, such as a list of earlier runs.
        return False
    clocks = [
        each.lstrip(b"[ ").rjust(24) if b"[" in each else each
        for each in _CLOCK.findall(b"\n" + sample)
    ]
    steps = [(one, other) for one, other in pairwise(clocks) if one != other]
    backwards = sum(one > other for one, other in steps)
    if len(steps) > _MAJORITY:
        return backwards > _MAJORITY * (len(steps) - backwards)
    return backwards == len(steps) and bool(clocks) and order == [3, 2, 1]
