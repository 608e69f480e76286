"""What people decide about bugs.

Each decision makes one action, on all of its bugs or, by raising UnknownId or InvalidChange, on
none. `who` names the person in the history. Later crashes follow the decision.
"""

from oopswatch.store.changes import Change, TriageResult, history
from oopswatch.store.triage.decisions import (
    delete,
    link,
    mute,
    note,
    reopen,
    resolve,
    resolve_by_commit,
    retitle,
    undo,
    unmute,
)
from oopswatch.store.triage.merging import merge
from oopswatch.store.triage.splitting import split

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
    "resolve_by_commit",
    "retitle",
    "split",
    "undo",
    "unmute",
]
