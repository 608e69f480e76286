"""Groups crashes into bugs and counts them, for the commands that have no store."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from oopswatch.cli.render import render_title
from oopswatch.kernel import SEVERITIES, Crash, Severity
from oopswatch.text import listed, printable


@dataclass(eq=False)
class TalliedBug:
    """The crashes with one cause. Only one of them is kept."""

    example: Crash
    """The most severe crash; among those, the first with a whole report of its own."""
    count: int = 0
    panicked: bool = False
    keys: dict[str, None] = field(default_factory=dict)
    tests: Counter[str] = field(default_factory=Counter)
    sources: Counter[str] = field(default_factory=Counter)
    kernels: Counter[str] = field(default_factory=Counter)

    @property
    def title(self) -> str:
        """The example's title."""
        return self.example.title

    @property
    def severity(self) -> Severity:
        """The highest among its crashes."""
        return self.example.severity

    @property
    def test_names(self) -> list[str]:
        """The tests in which it was seen, the most often first."""
        return [test for test, _ in self.tests.most_common()]

    def add(self, crash: Crash, times: int) -> None:
        """Count a crash."""
        self.example = max(self.example, crash, key=_rank)
        if not self.count or _is_sound(crash):
            self.keys |= dict.fromkeys(crash.keys)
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
            "kind": self.example.kind,
            "severity": self.severity,
            "keys": list(self.keys),
            "count": self.count,
            "panicked": self.panicked,
            "tests": self.test_names,
        }

    def to_line(self, count: str, flags: Mapping[str, bool]) -> str:
        """The bug as one line of styled text, after `count` and with the flags that are set."""
        title = render_title(self.title, self.severity, {"panicked": self.panicked, **flags})
        tests = f"  during {printable(listed(self.test_names))}" if self.tests else ""
        return f"{count}  {title}{tests}"


class Grouping:
    """Tells which bug a crash belongs to, as the daemon does: by the first key that it shares."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def name_of(self, crash: Crash) -> str:
        """The title of the first crash of this crash's bug."""
        keys = (crash.title, *crash.keys)
        name = next((self._names[key] for key in keys if key in self._names), None)
        if name is None or _is_sound(crash):  # A title in doubt adds no key to a bug.
            for key in keys:
                self._names.setdefault(key, name or crash.title)
        return name or crash.title


class Tally:
    """Bugs and their counts. Its memory grows with the number of bugs, not of crashes."""

    def __init__(self, grouping: Grouping | None = None) -> None:
        """Tallies that share a grouping have the same name for the same bug."""
        self._grouping = grouping or Grouping()
        self.by_name: dict[str, TalliedBug] = {}

    def __iter__(self) -> Iterator[TalliedBug]:
        """The most severe bugs first, and among those the most frequent."""
        return iter(sorted(self.by_name.values(), key=importance, reverse=True))

    def add(self, crash: Crash, times: int = 1) -> TalliedBug:
        """Count a crash, and return its bug."""
        bug = self.by_name.setdefault(self._grouping.name_of(crash), TalliedBug(crash))
        bug.add(crash, times)
        return bug


def importance(bug: TalliedBug) -> tuple[int, int]:
    """A key that sorts bugs by severity, then by count."""
    return SEVERITIES.index(bug.severity), bug.count


def _is_sound(crash: Crash) -> bool:
    """Whether the report is whole and surely its own, so that its title can be trusted."""
    return crash.complete and not crash.ambiguous


def _rank(crash: Crash) -> tuple[int, bool]:
    return SEVERITIES.index(crash.severity), _is_sound(crash)
