"""Runs one command, passes its output through, and finds the crashes in it.

It needs no event loop, thread, port or file, so that hundreds of runs fit on one machine.
"""

from oopswatch.runner.findings import Finding, Findings
from oopswatch.runner.loop import Job, Outcome, run_job

__all__ = ["Finding", "Findings", "Job", "Outcome", "run_job"]
