"""The crashes of one command, in bounded memory however long it keeps crashing."""

from collections import Counter, defaultdict
from typing import NamedTuple

from oopswatch.kernel import Crash

OPEN_CRASHES = 200
"""Late lines revise only the latest few crashes."""

MAX_KEPT_PER_TITLE = 10
MAX_KEPT = 1000
"""About 30 kB each. Beyond these, a crash is only counted, unless its title is new."""


class Finding(NamedTuple):
    """A crash, standing also for later ones with its title that were not kept."""

    crash: Crash
    times: int


class Findings:
    """Takes revisions as they are told, and gives the final ones."""

    def __init__(self) -> None:
        self._open: dict[tuple[str | None, int], Crash] = {}
        self._kept: list[Crash] = []
        self._places: defaultdict[str, list[int]] = defaultdict(list)
        self._repeats: Counter[int] = Counter()

    def add(self, crash: Crash) -> None:
        """Take a crash, or a new revision of one."""
        self._open[crash.source, crash.offset] = crash
        if len(self._open) > OPEN_CRASHES:
            self._settle_oldest()

    def close(self) -> list[Finding]:
        """All of them, in the order in which they were first told."""
        while self._open:
            self._settle_oldest()
        return [Finding(crash, 1 + self._repeats[at]) for at, crash in enumerate(self._kept)]

    def _settle_oldest(self) -> None:
        crash = self._open.pop(next(iter(self._open)))
        places = self._places[crash.title]
        if places and (len(places) >= MAX_KEPT_PER_TITLE or len(self._kept) >= MAX_KEPT):
            self._repeats[places[-1]] += 1
        else:
            places.append(len(self._kept))
            self._kept.append(crash)
