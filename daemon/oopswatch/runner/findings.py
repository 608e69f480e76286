"""The crashes of one command, in bounded memory however long it keeps crashing."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from oopswatch.grouping import Signature
from oopswatch.kernel import Crash

MAX_REVISABLE = 200
"""The latest crashes, which late lines may still revise."""

MAX_KEPT_PER_TITLE = 10
MAX_KEPT = 1000
"""About 30 kB each. Beyond these, a crash is only counted, unless it is the first with its title
and cause, or the first of those to panic."""


class Finding(NamedTuple):
    """A crash, which may stand for several with its title and cause."""

    crash: Crash
    times: int = 1
    signatures: Sequence[Signature] = ()
    """Those of a saved bug or a bare title, of which `crash` is only the outline."""


class Findings:
    """Takes each revision that a parser emits, and keeps the final ones."""

    def __init__(self) -> None:
        self._revisable: dict[tuple[str | None, int], Crash] = {}
        self._kept: list[Finding] = []
        self._indexes: defaultdict[object, list[int]] = defaultdict(list)

    def add(self, crash: Crash) -> None:
        """Take a crash, or a new revision of one."""
        self._revisable[crash.source, crash.offset] = crash
        if len(self._revisable) > MAX_REVISABLE:
            self.add_final(Finding(self._revisable.pop(next(iter(self._revisable)))))

    def add_final(self, finding: Finding) -> None:
        """Take a crash that will not be revised."""
        crash = finding.crash
        indexes = self._indexes[crash.title, Signature.of(crash).cause, crash.panicked]
        if indexes and (len(indexes) >= MAX_KEPT_PER_TITLE or len(self._kept) >= MAX_KEPT):
            last = self._kept[indexes[-1]]
            self._kept[indexes[-1]] = last._replace(times=last.times + finding.times)
        else:
            indexes.append(len(self._kept))
            self._kept.append(finding)

    def close(self) -> list[Finding]:
        """All of them, in the order in which they were first emitted."""
        for crash in self._revisable.values():
            self.add_final(Finding(crash))
        self._revisable.clear()
        return self._kept
