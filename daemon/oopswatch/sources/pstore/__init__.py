"""`pstore:`, what a dying kernel saved for the next boot."""

from oopswatch.sources.pstore.source import PstoreSource

__all__ = ["PstoreSource"]
