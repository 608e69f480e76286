"""Which crashes and consoles concern a target."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from itertools import product, starmap
from typing import Annotated

from pydantic import AfterValidator, Field

from oopswatch.kernel import KINDS, SEVERITIES, Severity
from oopswatch.runtime.settings import OneOrMore, Strings, Table, expect
from oopswatch.store import MatchFields


def _check_pattern(pattern: str) -> str:
    try:
        matches_everything = re.search(pattern, "")
    except (re.error, OverflowError) as error:
        raise ValueError(f"expected a regular expression: {error}") from None
    if matches_everything:
        raise ValueError("expected a regular expression that does not match every title")
    return pattern


Patterns = Annotated[tuple[Annotated[str, AfterValidator(_check_pattern)], ...], OneOrMore]


class RoutingRules(Table):
    """The keys of a target that choose its crashes. A crash must pass them all."""

    min_severity: Severity = "warning"
    kinds: Annotated[
        Strings, expect(f"some of {', '.join(sorted(KINDS))}", set(KINDS).issuperset)
    ] = ()
    titles: Patterns = ()
    ignore: Patterns = ()
    panicked: bool | None = None
    files: Strings = ()
    """Source files, folders or globs."""
    subsystems: Strings = ()
    """Globs of the sections of MAINTAINERS, in any case."""
    labels: dict[str, Strings] = Field(default_factory=dict)
    """For each label that a console must have, globs of the values that pass."""

    def admits(self, crash: MatchFields) -> bool:
        """Whether a crash passes."""
        files = starmap(_is_within, product(crash.files, self.files))
        subsystems = starmap(is_subsystem, product(crash.subsystems, self.subsystems))
        return (
            self.admits_severity(crash.severity)
            and (not self.kinds or crash.kind in self.kinds)
            and (not self.titles or any_matches(self.titles, crash.title))
            and not any_matches(self.ignore, crash.title)
            and self.panicked in (None, crash.panicked)
            and (not self.files or any(files))
            and (not self.subsystems or any(subsystems))
            and self.admits_console(crash.labels)
        )

    def admits_severity(self, severity: Severity) -> bool:
        """Whether a crash of this severity can pass."""
        return SEVERITIES.index(severity) >= SEVERITIES.index(self.min_severity)

    def admits_console(self, labels: Mapping[str, str]) -> bool:
        """Whether a console with these labels passes."""
        return all(
            name in labels and any(fnmatchcase(labels[name], glob) for glob in globs)
            for name, globs in self.labels.items()
        )


def any_matches(patterns: tuple[str, ...], title: str) -> bool:
    """Whether one of the patterns is found anywhere in the title."""
    return any(re.search(pattern, title) for pattern in patterns)


def is_subsystem(name: str, glob: str) -> bool:
    """Whether a section of MAINTAINERS matches a glob, in upper or lower case."""
    name, glob = name.upper(), glob.upper()
    # A section's own name can hold brackets, which a glob would read as a set of characters.
    return bool(name) and (name == glob or fnmatchcase(name, glob))


def _is_within(file: str, glob: str) -> bool:
    return bool(file) and (fnmatchcase(file, glob) or fnmatchcase(file, f"{glob.rstrip('/')}/*"))
