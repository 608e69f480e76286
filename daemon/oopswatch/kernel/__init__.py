"""Kernel console text in, crashes out. Nothing here does I/O or reads a clock."""

from oopswatch.kernel.describe.blame import name_of
from oopswatch.kernel.describe.damage import Damage
from oopswatch.kernel.describe.locations import Location, location_in
from oopswatch.kernel.describe.titles import keys_of_title
from oopswatch.kernel.events.crash import (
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
from oopswatch.kernel.lex.frames import find_symbol
from oopswatch.kernel.lex.spelling import is_misspelt
from oopswatch.kernel.linux import KINDS
from oopswatch.kernel.linux.families.other import HEADLESS
from oopswatch.kernel.linux.functions import is_machinery, plain_name
from oopswatch.kernel.setup.rules import Override, Pattern, RuleError, Rules
from oopswatch.kernel.stream.checkpoint import Checkpoint
from oopswatch.kernel.stream.machine import RunningKernel
from oopswatch.kernel.stream.parser import LiveParser, Parser, parse, warm_up

__all__ = [
    "HEADLESS",
    "KINDS",
    "SCHEMA",
    "SEVERITIES",
    "Checkpoint",
    "Crash",
    "Damage",
    "Excerpt",
    "ExcerptLine",
    "Frame",
    "LiveParser",
    "Location",
    "Override",
    "Parser",
    "Pattern",
    "RuleError",
    "Rules",
    "RunningKernel",
    "Severity",
    "Trace",
    "excerpt_of",
    "find_symbol",
    "is_machinery",
    "is_misspelt",
    "keys_of_title",
    "location_in",
    "name_of",
    "parse",
    "plain_name",
    "warm_up",
    "with_excerpt",
]
