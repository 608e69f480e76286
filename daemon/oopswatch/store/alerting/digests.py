"""Folding the alerts that a storm has held back into digests."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any, TypedDict

from oopswatch.store.alerting import outbox
from oopswatch.store.queries import bugs
from oopswatch.store.transactions import reads, writes

MAX_ENTRIES = 2_000
"""About 1 MB of JSON, which is as much as many servers take. The rest go in the next digest."""


class DigestEntry(TypedDict):
    """The held alerts of one event about one bug, or about one machine or source."""

    event: str
    alerts: int
    bug: dict[str, Any] | None
    console: str | None
    device: str | None


@reads
def held(db: Connection, target: str) -> list[tuple[DigestEntry, list[int]]]:
    """The entries for a target's oldest held alerts, each with its rows."""
    return [(_entry(db, seqs), seqs) for seqs in _held_groups(db, target)]


@writes
def fold(
    db: Connection,
    target: str,
    parts: Sequence[Sequence[tuple[DigestEntry, list[int]]]],
    now: float,
) -> None:
    """Queue a digest for each part of what `held` gave. An alert that is alone goes as it is."""
    all_rows = [seq for part in parts for _, seqs in part for seq in seqs]
    if len(all_rows) == 1:
        db.execute("UPDATE outbox SET state = 'pending' WHERE seq = ?", all_rows)
        return
    for part in parts:
        digest = {"url": bugs.page_url(db), "entries": [entry for entry, _ in part]}
        content = {"bug": None, "crash": None, "digest": digest}
        digest_id = outbox.add(db, outbox.Alert(target, "digest", content), None, now)
        db.executemany(
            "UPDATE outbox SET state = 'digested', digest = ?, content = NULL WHERE seq = ?",
            ((digest_id, seq) for _, seqs in part for seq in seqs),
        )


def _held_groups(db: Connection, target: str) -> list[list[int]]:
    """The rows of each entry, in the order raised."""
    groups: dict[tuple[str, int], list[int]] = {}
    rows = db.execute(
        "SELECT seq, event,"
        " iif(bug IS NULL OR event IN ('machine.fault', 'machine.dead'), -seq, bug)"
        " FROM outbox WHERE state = 'held' AND target = ? ORDER BY seq",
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
        "console": latest.console,
        "device": crash.get("device"),
    }
