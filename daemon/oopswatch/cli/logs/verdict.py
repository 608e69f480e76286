"""Whether a job's crashes fail it, given `--fail-on` and `--known`."""

import json
from collections import Counter

import click

from oopswatch.cli.logs.tally import Tally
from oopswatch.kernel import SEVERITIES, Crash, Severity
from oopswatch.runner.findings import Finding
from oopswatch.text import counted, printable

MAX_TITLES = 20
"""The most bugs that a summary names as new, or as panicking. The crashes above it have all."""

fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES),
    help="Exit with 1 if a new bug is at least this severe.",
)


class Verdict:
    """Counts crashes, and judges them."""

    def __init__(
        self, fail_on: Severity | None, known: Tally | None, only: Tally | None = None
    ) -> None:
        """With `only`, no bug but that one is new."""
        self._only = only
        self._known = known
        self._fail_on = fail_on
        self._severities: Counter[Severity] = Counter()
        self._known_count = 0
        self._new_titles: dict[str, None] = {}
        self._panicking_titles: dict[str, None] = {}

    @property
    def fails(self) -> bool:
        """Whether `--fail-on` is met."""
        return bool(self._fail_on and self._new_titles)

    def is_known(self, crash: Crash) -> bool:
        """Whether the crash belongs to one of the bugs of `--known`."""
        return bool(self._known and self._known.find(crash))

    def now_panics(self, crash: Crash) -> bool:
        """Whether the crash is a known bug that panicked, and was not known to."""
        bug = self._known.find(crash) if self._known and crash.panicked else None
        return bug is not None and not bug.panicked

    def is_new(self, crash: Crash) -> bool:
        """Whether a crash is not known, and as severe as `--fail-on`, or else as a warning."""
        if self._only:
            return self._only.find(crash) is not None
        return is_at_least(crash.severity, self._fail_on or "warning") and not self.is_known(crash)

    def why_it_passes(self, crash: Crash) -> str:
        """In a few words, why a crash that is not new fails nothing."""
        if self.is_known(crash):
            return "a known bug"
        return "not the bug of --only" if self._only else f"only a {crash.severity}"

    def count(self, crash: Crash, times: int = 1) -> None:
        """Take a crash's final revision into account."""
        self._severities[crash.severity] += times
        self._known_count += times * self.is_known(crash)
        if self.is_new(crash) and len(self._new_titles) < MAX_TITLES:
            self._new_titles[crash.headline] = None
        if self.now_panics(crash) and len(self._panicking_titles) < MAX_TITLES:
            self._panicking_titles[crash.headline] = None

    def json_line(self, finding: Finding) -> str:
        """The crash's record with `known`, and with `count` if it stands for several crashes."""
        record = finding.crash.to_dict() | {"known": self.is_known(finding.crash)}
        return json.dumps(record | {"count": finding.times} if finding.times > 1 else record)

    def summary(self, where: str) -> str:
        """`2 crashes in 1 log: 1 error, 1 warning.`, and under `--known` which ones are new."""
        severities = self._severities
        if not severities:
            return f"No crashes {where}."
        split = ", ".join(
            counted(severities[each], each) for each in reversed(SEVERITIES) if severities[each]
        )
        total = f"{counted(severities.total(), 'crash', 'crashes')} {where}: {split}"
        if self._known is None:
            return f"{total}."
        new = [f"New: {printable(title)}" for title in self._new_titles]
        return "\n".join([f"{total}; {self._known_count:,} known.", *self.panic_notes(), *new])

    def panic_notes(self) -> list[str]:
        """A line for each known bug that now panics."""
        return [f"Known, but now panics: {printable(title)}" for title in self._panicking_titles]


def is_at_least(severity: Severity, threshold: Severity) -> bool:
    """Whether one severity is as high as another."""
    return SEVERITIES.index(severity) >= SEVERITIES.index(threshold)
