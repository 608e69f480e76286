"""Wires the parts together, runs them, and stops them."""

from oopswatch.service.app import StartError
from oopswatch.service.lifecycle import run
from oopswatch.service.reload import Settings

__all__ = ["Settings", "StartError", "run"]
