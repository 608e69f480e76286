"""What outlives the process: bugs, crashes, cursors and the outbox, in one SQLite database."""

from oopswatch.store.errors import StoreError, StoreOutage
from oopswatch.store.folder import default_state_folder
from oopswatch.store.history import History
from oopswatch.store.records import Alert, Bug, Cursor, Pace, Sighting, Traits
from oopswatch.store.store import Decide, Store

__all__ = [
    "Alert",
    "Bug",
    "Cursor",
    "Decide",
    "History",
    "Pace",
    "Sighting",
    "Store",
    "StoreError",
    "StoreOutage",
    "Traits",
    "default_state_folder",
]
