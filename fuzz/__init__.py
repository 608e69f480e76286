"""Coverage-guided fuzzing of all that decodes untrusted bytes.

A target is a module with `SEEDS`, `TOKENS`, and a `check(data)` that raises if a promise is broken.
It may also have a `mutate(data, chance)` that returns a changed input.
"""

from pathlib import Path

TARGETS = ("kmsg", "netconsole", "parser", "syslog", "telnet")

FINDINGS = Path(__file__).parent / "findings"
"""Inputs that once failed, each named after its target. The tests replay them."""
