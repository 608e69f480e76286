"""Decides when harmless output may wait, and has it passed on in time.

With a thousand busy consoles, none's objects are in the processor's cache when its next read comes.
Spooling and parsing then cost about the same for ten reads together as for one.
"""

import asyncio
import math
import random
from collections.abc import Callable

MANY = 200
"""With no more busy consoles than this, every read is passed on at once."""

LONGEST_S = 1.0
"""What a lull adds to the age of a live tail, and to the chatter that kill -9 can take."""

BEAT_S = 0.025
"""Lulls end on a beat, to share a timer, and on one chosen at random, so that not all share one."""


class Lulls:
    """Knows which streams have lately had output."""

    def __init__(self) -> None:
        self._ends: dict[int, list[Callable[[], None]]] = {}
        """By beat."""
        self._busy: set[Callable[[], None]] = set()

    def allows(self, end: Callable[[], None]) -> bool:
        """Whether a stream may gather its reads until `end` is called, within LONGEST_S."""
        if end not in self._busy:
            self._busy.add(end)
            loop = asyncio.get_running_loop()
            beat = math.floor((loop.time() + random.uniform(0.8, 1) * LONGEST_S) / BEAT_S)
            if beat not in self._ends:
                loop.call_at(beat * BEAT_S, self._on_beat, beat)
            self._ends.setdefault(beat, []).append(end)
        return len(self._busy) > MANY

    def _on_beat(self, beat: int) -> None:
        # A callback each, so that one that throws leaves no other lull without an end.
        for end in self._ends.pop(beat):
            asyncio.get_running_loop().call_soon(self._end, end)

    def _end(self, end: Callable[[], None]) -> None:
        self._busy.remove(end)
        end()
