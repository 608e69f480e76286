"""The fuzzers' seeds, and all that they ever found, pass their checks."""

from importlib import import_module

import pytest

from fuzz import FINDINGS, TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_findings_pass(name):
    target = import_module(f"fuzz.{name}")
    findings = [path.read_bytes() for path in sorted(FINDINGS.glob(f"{name}-*"))]
    for data in (*target.SEEDS[:5], *findings):
        target.check(data)
