"""Which crashes and consoles concern a webhook."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, field_validator

from oopswatch.kernel import KINDS, SEVERITIES, Severity
from oopswatch.store import MatchFields


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _check_pattern(pattern: str) -> str:
    try:
        matches_everything = re.search(pattern, "")
    except (re.error, OverflowError) as error:
        raise ValueError(f"expected a regular expression: {error}") from None
    if matches_everything:
        raise ValueError("expected a regular expression that does not match every title")
    return pattern


OneOrMore = BeforeValidator(_listed)
"""Lets a string stand for a list of one."""

Patterns = Annotated[tuple[Annotated[str, AfterValidator(_check_pattern)], ...], OneOrMore]


class Rules(BaseModel):
    """The keys of a [[webhook]] that choose its crashes. A crash must pass them all."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    min_severity: Severity = "warning"
    kinds: Annotated[tuple[str, ...], OneOrMore] = ()
    titles: Patterns = ()
    ignore: Patterns = ()
    panicked: bool | None = None
    labels: dict[str, Annotated[tuple[str, ...], OneOrMore]] = {}
    """For each label that a console must have, globs of the values that will do."""

    @field_validator("kinds")
    @classmethod
    def _check_kinds(cls, kinds: tuple[str, ...]) -> tuple[str, ...]:
        if not KINDS.keys() >= set(kinds):
            raise ValueError(f"expected some of {', '.join(sorted(KINDS))}")
        return kinds

    def admit(self, crash: MatchFields) -> bool:
        """Whether a crash passes."""
        return (
            SEVERITIES.index(crash.severity) >= SEVERITIES.index(self.min_severity)
            and (not self.kinds or crash.kind in self.kinds)
            and (not self.titles or any_matches(self.titles, crash.title))
            and not any_matches(self.ignore, crash.title)
            and self.panicked in (None, crash.panicked)
            and self.admit_console(crash.labels)
        )

    def admit_console(self, labels: Mapping[str, str]) -> bool:
        """Whether a console with these labels passes."""
        return all(
            name in labels and any(fnmatchcase(labels[name], glob) for glob in globs)
            for name, globs in self.labels.items()
        )


def any_matches(patterns: tuple[str, ...], title: str) -> bool:
    """Whether one of the patterns is found anywhere in the title."""
    return any(re.search(pattern, title) for pattern in patterns)
