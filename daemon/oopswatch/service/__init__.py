"""Wires the parts together, runs them, and stops them."""

from oopswatch.service.lifecycle import run
from oopswatch.service.parts import StartError

__all__ = ["StartError", "run"]
