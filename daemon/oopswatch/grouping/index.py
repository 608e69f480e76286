"""The known bugs, as grouping looks them up."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from oopswatch.grouping.signature import Build, Signature


class Variant(NamedTuple):
    """The crashes of one bug that have one title and one cause."""

    id: int
    bug: int
    """An older bug has a lower number."""
    signature: Signature
    """That of its first sound report, or else of its first."""


class Index(Protocol):
    """Variants, by what their signatures hold. Only `with_keys` gives any that is no reference."""

    def with_keys(self, keys: Sequence[str]) -> Sequence[Variant]:
        """Those that answer to any of the keys, the oldest first."""

    def with_function(self, name: str, limit: int) -> Sequence[Variant]:
        """Some whose stack has the function first or second."""

    def with_prefix(self, start: str, limit: int) -> Sequence[Variant]:
        """Some whose blamed function starts so."""

    def with_source_line(self, source_line: str, limit: int) -> Sequence[Variant]:
        """Some whose header names the line."""

    def has_crashed_on(self, variant: int, build: Build) -> bool:
        """Whether a variant has had a crash on the build."""
