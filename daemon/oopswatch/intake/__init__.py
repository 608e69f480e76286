"""Runs the sources, and takes each stream's bytes through a parser to the store."""

from oopswatch.intake.intake import Intake
from oopswatch.intake.settings import SpoolSettings

__all__ = ["Intake", "SpoolSettings"]
