"""What outlives the process: bugs, crashes, cursors and the outbox, in one SQLite database."""

from oopswatch.store.errors import StoreError
from oopswatch.store.folder import default_state_folder
from oopswatch.store.records import Alert, Bug, Cursor, Decide, Sighting
from oopswatch.store.store import Store

__all__ = [
    "Alert",
    "Bug",
    "Cursor",
    "Decide",
    "Sighting",
    "Store",
    "StoreError",
    "default_state_folder",
]
