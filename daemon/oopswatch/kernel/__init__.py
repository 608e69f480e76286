"""Kernel console text in, crashes out. Nothing here does I/O or reads a clock."""

from oopswatch.kernel.describe.decoded import decoded_report, frames_in
from oopswatch.kernel.describe.titles import keys_of_title
from oopswatch.kernel.events.boot import EARLIER_BOOT, Boot
from oopswatch.kernel.events.call_stacks import FAULT_LABEL, stacks_of
from oopswatch.kernel.events.crash import (
    SCHEMA,
    SEVERITIES,
    VMLINUX,
    Crash,
    Excerpt,
    ExcerptLine,
    Frame,
    Severity,
    Suspect,
    Trace,
    excerpt_of,
    with_excerpt,
    with_problems,
)
from oopswatch.kernel.events.doubts import DAMAGE, Doubt, Problem
from oopswatch.kernel.lex.spelling import is_misspelt
from oopswatch.kernel.limits import QUIET_WITHOUT_END_S
from oopswatch.kernel.linux import KINDS
from oopswatch.kernel.linux.demangle import demangle
from oopswatch.kernel.linux.distributions import distribution_of
from oopswatch.kernel.linux.families.other import HEADLESS
from oopswatch.kernel.linux.functions import is_machinery, name_of
from oopswatch.kernel.setup.rules import Override, Pattern, RuleError, Rules
from oopswatch.kernel.stream.checkpoint import Checkpoint
from oopswatch.kernel.stream.line_order import LineOrder, TooLargeError
from oopswatch.kernel.stream.machine import RECONNECTED, RunningKernel
from oopswatch.kernel.stream.parser import (
    LiveParser,
    Parser,
    may_be_urgent,
    parse,
    parse_events,
    reboot_after,
    warm_up,
)
from oopswatch.kernel.stream.upgrade import upgraded

__all__ = [
    "DAMAGE",
    "EARLIER_BOOT",
    "FAULT_LABEL",
    "HEADLESS",
    "KINDS",
    "QUIET_WITHOUT_END_S",
    "RECONNECTED",
    "SCHEMA",
    "SEVERITIES",
    "VMLINUX",
    "Boot",
    "Checkpoint",
    "Crash",
    "Doubt",
    "Excerpt",
    "ExcerptLine",
    "Frame",
    "LineOrder",
    "LiveParser",
    "Override",
    "Parser",
    "Pattern",
    "Problem",
    "RuleError",
    "Rules",
    "RunningKernel",
    "Severity",
    "Suspect",
    "TooLargeError",
    "Trace",
    "decoded_report",
    "demangle",
    "distribution_of",
    "excerpt_of",
    "frames_in",
    "is_machinery",
    "is_misspelt",
    "keys_of_title",
    "may_be_urgent",
    "name_of",
    "parse",
    "parse_events",
    "reboot_after",
    "stacks_of",
    "upgraded",
    "warm_up",
    "with_excerpt",
    "with_problems",
]
