"""Wires the parts together, runs them, and stops them."""

from oopswatch.service.app import StartError
from oopswatch.service.lifecycle import run

__all__ = ["StartError", "run"]
