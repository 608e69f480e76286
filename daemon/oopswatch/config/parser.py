"""The [parser] table. [[pattern]] and [[override]] are the parser's own records.

The parser checks the values of all three. Its RuleError names the key that is wrong.
"""

import os
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, model_validator

from oopswatch.kernel import Rules
from oopswatch.kernelmap import KernelMap
from oopswatch.runtime.settings import OneOrMore, Strings, Table


class ParserConfig(NamedTuple):
    """All that a configuration gives the parser."""

    rules: Rules
    maps: tuple[Path, ...]
    """The user's kernel maps. Where they disagree, the last one decides."""


def _checked_map(text: str) -> str:
    path = os.path.expanduser(text)  # noqa: PTH111 - Path's raises for an unknown user
    KernelMap([path])
    return path


class ParserSettings(Table):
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

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.build()
        return self
