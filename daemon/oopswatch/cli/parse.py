"""Moved to `oopswatch.cli.logs`."""

from oopswatch.cli.logs.parse import parse

__all__ = ["parse"]
