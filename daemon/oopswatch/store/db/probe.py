"""Moved to `database`."""

from oopswatch.store.db.database import schema_version as version
from oopswatch.store.db.database import touch

__all__ = ["touch", "version"]
