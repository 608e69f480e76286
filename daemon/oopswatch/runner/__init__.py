"""Runs one command and watches what it prints.

It needs no event loop, thread, port or file, so that hundreds fit on one machine.
"""

from oopswatch.runner.findings import Finding, Findings
from oopswatch.runner.watch import Outcome, watch_command

__all__ = ["Finding", "Findings", "Outcome", "watch_command"]
