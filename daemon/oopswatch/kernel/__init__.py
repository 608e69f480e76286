"""Kernel console text in, crashes out. Nothing here does I/O or reads a clock."""

from oopswatch.kernel.blame import name_of
from oopswatch.kernel.crash import (
    SCHEMA,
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
from oopswatch.kernel.frames import find_symbol, plain_name
from oopswatch.kernel.kinds import HEADLESS, KINDS
from oopswatch.kernel.lull import Lull
from oopswatch.kernel.machinery import is_machinery
from oopswatch.kernel.parser import Checkpoint, LiveParser, Parser, parse

__all__ = [
    "HEADLESS",
    "KINDS",
    "SCHEMA",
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
    "find_symbol",
    "is_machinery",
    "name_of",
    "parse",
    "plain_name",
    "with_excerpt",
]
