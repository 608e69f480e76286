"""Kernel console text in, crashes out. Nothing here does I/O or reads a clock."""

from oopswatch.kernel.crash import (
    SEVERITIES,
    Crash,
    Excerpt,
    ExcerptLine,
    Frame,
    Severity,
    Trace,
    excerpt_of,
    with_excerpt,
)
from oopswatch.kernel.kinds import KINDS
from oopswatch.kernel.lull import Lull
from oopswatch.kernel.parser import Checkpoint, LiveParser, Parser, parse

__all__ = [
    "KINDS",
    "SEVERITIES",
    "Checkpoint",
    "Crash",
    "Excerpt",
    "ExcerptLine",
    "Frame",
    "LiveParser",
    "Lull",
    "Parser",
    "Severity",
    "Trace",
    "excerpt_of",
    "parse",
    "with_excerpt",
]
