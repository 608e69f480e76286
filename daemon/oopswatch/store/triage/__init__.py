"""What people decide about bugs.

Each function makes one action, on all of its bugs or, by raising UnknownId or InvalidChange, on
none. Later crashes follow the decision.
"""

from oopswatch.store.changes import Change, history
from oopswatch.store.triage.decisions import (
    TriageResult,
    link,
    mute,
    note,
    reopen,
    resolve,
    retitle,
    unmute,
)
from oopswatch.store.triage.regrouping import delete, merge, split, undo

__all__ = [
    "Change",
    "TriageResult",
    "delete",
    "history",
    "link",
    "merge",
    "mute",
    "note",
    "reopen",
    "resolve",
    "retitle",
    "split",
    "undo",
    "unmute",
]
