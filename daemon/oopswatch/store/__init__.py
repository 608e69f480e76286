"""What outlives the process: bugs, crashes, cursors and the outbox, in one SQLite database."""

from oopswatch.store.alerting.history import History, MatchFields
from oopswatch.store.alerting.outbox import Alert
from oopswatch.store.errors import InvalidChange, StoreError, StoreOutage, UnknownId
from oopswatch.store.folder import default_state_folder
from oopswatch.store.maintenance import maintain
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.records import Batch, Bug, CommitResult, Cursor, KernelRun
from oopswatch.store.store import Store

__all__ = [
    "Alert",
    "Batch",
    "Bug",
    "CommitResult",
    "Cursor",
    "History",
    "InvalidChange",
    "KernelRun",
    "MatchFields",
    "ParserSetup",
    "Store",
    "StoreError",
    "StoreOutage",
    "UnknownId",
    "default_state_folder",
    "maintain",
]
