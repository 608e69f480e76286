"""Folding the alerts that a storm has held back into digests."""

from collections.abc import Callable, Sequence
from sqlite3 import Connection
from typing import Any, TypedDict

from oopswatch.store.alerting import outbox
from oopswatch.store.queries import bugs

MAX_ENTRIES = 2_000
"""About 1 MB of JSON, which is as much as many servers take. The rest go in the next digest."""


class DigestEntry(TypedDict):
    """The held alerts of one event about one bug, or about one machine or source."""

    event: str
    alerts: int
    bug: dict[str, Any] | None
    console: str | None


Split = Callable[[Sequence[DigestEntry]], list[list[int]]]
"""Shares entries out among digests. It returns the indexes of each digest's entries."""


def fold_held(db: Connection, target: str, split: Split, now: float) -> None:
    """Queue a target's oldest held alerts as digests. One that is alone is queued as it is."""
    groups = _held_groups(db, target)
    if sum(map(len, groups)) == 1:
        db.execute("UPDATE outbox SET state = 'pending' WHERE seq = ?", groups[0])
    elif groups:
        entries = [_entry(db, seqs) for seqs in groups]
        for part in split(entries):
            digest = {"url": bugs.page_url(db), "entries": [entries[index] for index in part]}
            content = {"bug": None, "crash": None, "digest": digest}
            digest_id = outbox.add(db, outbox.Alert(target, "digest", content), None, now)
            db.executemany(
                "UPDATE outbox SET state = 'digested', digest = ?, content = NULL WHERE seq = ?",
                ((digest_id, seq) for index in part for seq in groups[index]),
            )


def _held_groups(db: Connection, target: str) -> list[list[int]]:
    """The rows of each entry, in the order raised."""
    groups: dict[tuple[str, int], list[int]] = {}
    rows = db.execute(
        "SELECT seq, event, iif(bug IS NULL OR event = 'machine.fault', -seq, bug) FROM outbox"
        " WHERE state = 'held' AND target = ? ORDER BY seq",
        (target,),
    )
    for seq, event, subject in rows:
        if (event, subject) in groups or len(groups) < MAX_ENTRIES:
            groups.setdefault((event, subject), []).append(seq)
    return list(groups.values())


def _entry(db: Connection, seqs: Sequence[int]) -> DigestEntry:
    latest = outbox.alert_in(db.execute("SELECT * FROM outbox WHERE seq = ?", seqs[-1:]).fetchone())
    crash = latest.content["crash"] or {}
    return {
        "event": latest.event,
        "alerts": len(seqs),
        "bug": latest.content["bug"],
        "console": crash.get("host") or crash.get("source") or latest.console,
    }
