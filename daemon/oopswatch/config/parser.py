"""The tables that teach the parser: [parser], [[pattern]] and [[override]].

The parser's own records check the values. Their RuleError names the key that is wrong.
"""

import os
from abc import abstractmethod
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, model_validator

from oopswatch.kernel import Override, Pattern, Rules, Severity
from oopswatch.kernelmap import KernelMap
from oopswatch.runtime.settings import OneOrMore, Strings, Table


class ParserConfig(NamedTuple):
    """All that a configuration gives the parser."""

    rules: Rules
    maps: tuple[Path, ...]
    """The user's kernel maps. Where they disagree, the last one decides."""


class _ParserTable(Table):
    @abstractmethod
    def build(self) -> object:
        """The parser's record for this table."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.build()
        return self


def _checked_map(text: str) -> str:
    path = os.path.expanduser(text)  # noqa: PTH111 - Path's raises for an unknown user
    KernelMap([path])
    return path


class ParserSettings(_ParserTable):
    """The [parser] table."""

    skip_functions: Strings = ()
    test_start: str | None = None
    test_end: str | None = None
    json_message: str | None = None
    json_host: str | None = None
    json_time: str | None = None
    maps: Annotated[tuple[Annotated[str, AfterValidator(_checked_map)], ...], OneOrMore] = ()

    def build(self) -> Rules:
        """The rules of this table alone."""
        return Rules(**self.model_dump(exclude={"maps"}))


class PatternSettings(_ParserTable):
    """One [[pattern]]."""

    match: str
    title: str
    severity: Severity = "error"
    per_machine: bool = False
    example: str | None = None

    def build(self) -> Pattern:
        """The pattern, tested on its example."""
        return Pattern(**self.model_dump())


class OverrideSettings(_ParserTable):
    """One [[override]]."""

    title: str | None = None
    kind: str | None = None
    severity: Literal["ignore", Severity]

    def build(self) -> Override:
        return Override(**self.model_dump())
