"""Which crashes are one bug. There is no I/O here: known bugs are in an `Index`."""

from oopswatch.grouping.causes import distinctions
from oopswatch.grouping.in_memory import Grouping
from oopswatch.grouping.index import Variant
from oopswatch.grouping.matching import MAX_VARIANTS, Match, find
from oopswatch.grouping.signature import Build, Signature

__all__ = [
    "MAX_VARIANTS",
    "Build",
    "Grouping",
    "Match",
    "Signature",
    "Variant",
    "distinctions",
    "find",
]
