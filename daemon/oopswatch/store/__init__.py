"""What outlives the process: bugs, crashes, cursors and the outbox, in one SQLite database.

Other packages import only from here. Of the modules, they use the records, and the queries and
changes that are declared as `transactions` describes.
"""

from oopswatch.store import changes, hub, pruning
from oopswatch.store.alerting import (
    actions,
    deliveries,
    digests,
    faults,
    outages,
    outbox,
    reminders,
    targets,
)
from oopswatch.store.alerting.announcements import History, MatchFields
from oopswatch.store.alerting.deliveries import Delivery
from oopswatch.store.alerting.outbox import Alert, Pending
from oopswatch.store.changes import TriageResult
from oopswatch.store.cursors import CursorKey, Purpose
from oopswatch.store.db import paging
from oopswatch.store.db.codec import storable
from oopswatch.store.db.paging import Page, Window
from oopswatch.store.direct import DirectStore
from oopswatch.store.errors import InvalidChange, StoreError, StoreOutage, UnknownId
from oopswatch.store.folder import default_state_folder
from oopswatch.store.machines import kernel_runs
from oopswatch.store.machines.kernel_runs import ImportedBoot
from oopswatch.store.maintenance import maintain
from oopswatch.store.queries import bad_hardware, breakdowns, bugs, related, reports, search, stats
from oopswatch.store.queries.filters import ANY, Filter
from oopswatch.store.queries.stats import Comparison, Rate
from oopswatch.store.recording import resolution
from oopswatch.store.recording.rekeying import DEFAULT_PARSER, ParserSetup
from oopswatch.store.records import (
    Batch,
    Bug,
    BugState,
    CommitResult,
    Cursor,
    KernelRun,
    SourceState,
)
from oopswatch.store.store import Store
from oopswatch.store.transactions import Client, Storage
from oopswatch.store.triage import decisions, merging, splitting

__all__ = [
    "ANY",
    "DEFAULT_PARSER",
    "Alert",
    "Batch",
    "Bug",
    "BugState",
    "Client",
    "CommitResult",
    "Comparison",
    "Cursor",
    "CursorKey",
    "Delivery",
    "DirectStore",
    "Filter",
    "History",
    "ImportedBoot",
    "InvalidChange",
    "KernelRun",
    "MatchFields",
    "Page",
    "ParserSetup",
    "Pending",
    "Purpose",
    "Rate",
    "SourceState",
    "Storage",
    "Store",
    "StoreError",
    "StoreOutage",
    "TriageResult",
    "UnknownId",
    "Window",
    "actions",
    "bad_hardware",
    "breakdowns",
    "bugs",
    "changes",
    "decisions",
    "default_state_folder",
    "deliveries",
    "digests",
    "faults",
    "hub",
    "kernel_runs",
    "maintain",
    "merging",
    "outages",
    "outbox",
    "paging",
    "pruning",
    "related",
    "reminders",
    "reports",
    "resolution",
    "search",
    "splitting",
    "stats",
    "storable",
    "targets",
]
