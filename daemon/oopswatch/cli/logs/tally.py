"""Bugs and their counts, for the commands that have no store."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from oopswatch.cli.render import render_title
from oopswatch.grouping import Grouping, Signature
from oopswatch.kernel import SEVERITIES, Crash, Severity
from oopswatch.runner.findings import Finding
from oopswatch.text import joined, listed, printable


@dataclass(eq=False)
class TalliedBug:
    """The crashes with one cause. Only one of them is kept."""

    grouping: Grouping
    number: int
    example: Crash
    """The most severe crash; among those, the first with a whole report of its own."""
    count: int = 0
    panicked: bool = False
    tests: Counter[str] = field(default_factory=Counter)
    sources: Counter[str] = field(default_factory=Counter)
    kernels: Counter[str] = field(default_factory=Counter)

    @property
    def title(self) -> str:
        """The example's title."""
        return self.example.title

    @property
    def name(self) -> str:
        """Its title, and what tells it from any other bugs with that title."""
        return joined(self.title, self.grouping.distinction(self.number))

    @property
    def keys(self) -> list[str]:
        """Its titles and aliases."""
        return self.grouping.keys(self.number)

    @property
    def severity(self) -> Severity:
        """The highest among its crashes."""
        return self.example.severity

    @property
    def importance(self) -> tuple[int, int]:
        """What sorts bugs by severity, then by count."""
        return SEVERITIES.index(self.severity), self.count

    @property
    def test_names(self) -> list[str]:
        """The tests in which it was seen, the most often first."""
        return [test for test, _ in self.tests.most_common()]

    def add(self, crash: Crash, times: int) -> None:
        """Count a crash."""
        self.example = max(self.example, crash, key=_rank)
        self.count += times
        self.panicked |= crash.panicked
        for counter, name in (
            (self.tests, crash.test),
            (self.sources, crash.host or crash.source),
            (self.kernels, crash.kernel),
        ):
            if name:
                counter[name] += times

    def to_dict(self) -> dict[str, Any]:
        """The bug as a JSON object, which `--known` and `diff` read back."""
        return {
            "title": self.title,
            "distinction": self.grouping.distinction(self.number),
            "kind": self.example.kind,
            "severity": self.severity,
            "keys": self.keys,
            "count": self.count,
            "panicked": self.panicked,
            "tests": self.test_names,
            "signatures": msgspec.to_builtins(self.grouping.signatures(self.number)),
        }

    def to_line(self, count: str, flags: Mapping[str, bool]) -> str:
        """The bug as one line of styled text, after `count` and with the flags that are set."""
        title = render_title(self.name, self.severity, {"panicked": self.panicked, **flags})
        tests = f"  during {printable(listed(self.test_names))}" if self.tests else ""
        return f"{count}  {title}{tests}"


class Tally:
    """Bugs by their number. Its memory grows with the bugs, not with the crashes."""

    def __init__(self, findings: Iterable[Finding] = (), grouping: Grouping | None = None) -> None:
        """Tallies that share a grouping have the same number for the same bug."""
        self._grouping = grouping or Grouping()
        self.bugs: dict[int, TalliedBug] = {}
        for finding in findings:
            self.add(finding)

    def __iter__(self) -> Iterator[TalliedBug]:
        """The most severe bugs first, and among those the most frequent."""
        return iter(sorted(self.bugs.values(), key=lambda bug: bug.importance, reverse=True))

    def add(self, finding: Finding) -> TalliedBug:
        """Count a crash, or all those of a saved bug, and return its bug."""
        crash, times, signatures = finding
        grouping = self._grouping
        number = grouping.add_bug(signatures) if signatures else grouping.add(Signature.of(crash))
        bug = self.bugs.setdefault(number, TalliedBug(grouping, number, crash))
        bug.add(crash, times)
        return bug

    def find(self, crash: Crash) -> TalliedBug | None:
        """The bug that a crash would be counted under, if there is one already."""
        number = self._grouping.find(Signature.of(crash))
        return None if number is None else self.bugs.get(number)


def _rank(crash: Crash) -> tuple[int, bool]:
    return SEVERITIES.index(crash.severity), crash.complete and not crash.ambiguous
