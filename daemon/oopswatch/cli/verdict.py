"""Whether a job's crashes fail it, and the options that decide that."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import click

from oopswatch.cli.known import read_known
from oopswatch.cli.terminal import counted, printable
from oopswatch.kernel import SEVERITIES, Crash, Severity

MAX_TITLES = 20
"""A summary names this many bugs that are not known. The crashes above it have the rest."""

fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES),
    help="Exit with 1 if a crash is at least this severe.",
)
known_option = click.option(
    "--known",
    "known_files",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    help="Bugs that fail nothing: one title a line, or the output of `bugs --format json`. "
    "Can be repeated.",
)


class Verdict:
    """Counts crashes, and holds them against `--fail-on` and `--known`."""

    def __init__(self, fail_on: Severity | None, known_files: Iterable[Path]) -> None:
        lists = [read_known(path) for path in known_files]
        self._known = set[str]().union(*lists) if lists else None
        self._fail_on = fail_on
        self._serious = SEVERITIES[SEVERITIES.index(fail_on or "warning") :]
        self._severities: Counter[Severity] = Counter()
        self._known_count = 0
        self._new_titles: dict[str, None] = {}

    @property
    def fails(self) -> bool:
        """Whether to exit with 1."""
        return bool(self._fail_on and self._new_titles)

    def is_known(self, crash: Crash) -> bool:
        """As the daemon groups them: by title, or by a key that ties two symptoms together."""
        return bool(self._known and not self._known.isdisjoint((crash.title, *crash.keys)))

    def objects_to(self, crash: Crash) -> bool:
        """Whether a crash is new, and as severe as `--fail-on`, or else as a warning."""
        return crash.severity in self._serious and not self.is_known(crash)

    def count(self, crash: Crash, times: int = 1) -> None:
        """Take a crash's final revision into account."""
        self._severities[crash.severity] += times
        self._known_count += times * self.is_known(crash)
        if self.objects_to(crash) and len(self._new_titles) < MAX_TITLES:
            self._new_titles[crash.title] = None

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
        new = "".join(f"\nNew: {printable(title)}" for title in self._new_titles)
        return f"{total}; {self._known_count:,} known.{new}"
