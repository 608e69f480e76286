"""Moved to `oopswatch.cli.logs`."""

from oopswatch.cli.logs.run import run

__all__ = ["run"]
