"""Moved."""

from oopswatch.cli.store.bugs import bugs, crashes, show

__all__ = ["bugs", "crashes", "show"]
