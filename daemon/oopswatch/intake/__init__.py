"""Runs the sources, and takes each stream's bytes through a parser to the store."""

from oopswatch.intake.intake import Intake
from oopswatch.intake.settings import SpoolSettings
from oopswatch.intake.status import ConsoleStatus

__all__ = ["ConsoleStatus", "Intake", "SpoolSettings"]
