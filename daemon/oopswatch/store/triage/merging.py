"""Merging bugs, so that it can be taken apart exactly.

A merged bug keeps its row, with its id, state, note and link, and stays the home of its variants.
Each variant is counted under the bug that its home leads to.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from sqlite3 import Connection, Row

from oopswatch.kernel import SEVERITIES
from oopswatch.store import changes
from oopswatch.store.changes import Decision, TriageAction, TriageResult
from oopswatch.store.errors import InvalidChange
from oopswatch.store.queries import bugs
from oopswatch.store.recording import counters, resolution
from oopswatch.store.recording.variants import tell_apart

_LISTED = "IN (SELECT value FROM json_each(:listed))"


@Decision
def merge(action: TriageAction, ids: Sequence[str]) -> TriageResult:
    """Move all crashes and keys into the first bug, which keeps its title, state and mutes."""
    db = action.db
    into, *others = chosen = bugs.seqs_of(db, ids)
    if not others:
        raise InvalidChange("merging takes at least two different bugs")
    target, *merged = before = [bugs.load(db, bug) for bug in chosen]
    summary = f"Merged {', '.join(bug.id for bug in merged)} into {target.id}"
    for bug in chosen:
        action.log(bug, summary, changes.snapshot(db, bug))
    for other in others:
        db.execute("UPDATE bugs SET merged_into = ? WHERE seq = ?", (into, other))
    move_variants(db, others)
    tell_apart(db, chosen)
    if target.state == "resolved":
        db.execute(resolution.MARK_UNFIXED, {"bug": into})
    show_together(db, into, (bug.note for bug in before), (bug.link for bug in before))
    return action.result(summary, [into])


def family(db: Connection, bug: int) -> list[Row]:
    """A bug's row and those of the bugs merged into it, each after the one that it leads to."""
    rows = db.execute("SELECT * FROM bugs WHERE seq = ?", (bug,)).fetchall()
    for row in rows:
        rows.extend(db.execute("SELECT * FROM bugs WHERE merged_into = ?", (row["seq"],)))
    return rows


def show_together(
    db: Connection, bug: int, notes: Iterable[str | None], links: Iterable[str | None]
) -> None:
    """Give a bug all of the notes, and the first of the links."""
    note = "\n".join(dict.fromkeys(filter(None, notes))) or None
    query = "UPDATE bugs SET note = ?, link = ? WHERE seq = ?"
    db.execute(query, (note, next(filter(None, links), None), bug))


def keep_own(db: Connection, bug: int, column: str, text: str) -> None:
    """Record how much of a new note or link is the bug's own: not what merged bugs brought."""
    head, *merged = (row[f"own_{column}"] or "" for row in family(db, bug))
    text = f"\n{text}\n"
    for brought in sorted(filter(None, merged), key=len, reverse=True):
        if not has_lines(head, brought):
            text = text.replace(f"\n{brought}\n", "\n", 1)
    db.execute(f"UPDATE bugs SET own_{column} = ? WHERE seq = ?", (text.strip() or None, bug))


def has_lines(text: str | None, lines: str | None) -> bool:
    """Whether a note holds another, as whole lines."""
    return bool(text and lines) and f"\n{lines}\n" in f"\n{text}\n"


def move_variants(db: Connection, changed: Iterable[int]) -> None:
    """Move each variant of these bugs, with its keys and crashes, to where its home leads."""
    moves = defaultdict(list)
    query = "SELECT variants.seq, id FROM variants JOIN bugs ON bugs.seq = home WHERE bug = ?"
    for old in changed:
        for variant, home in db.execute(query, (old,)).fetchall():
            if (new := bugs.seq_of(db, home) or old) != old:
                moves[old, new].append(variant)
    for (old, new), variants in moves.items():
        for statement in (
            f"UPDATE variants SET bug = :new WHERE seq {_LISTED}",
            f"UPDATE bug_keys SET bug = :new WHERE bug = :old AND variant {_LISTED}",
            "UPDATE reports SET bug = :new WHERE bug = :old"
            f" AND (SELECT variant FROM crashes WHERE seq = crash) {_LISTED}",
            f"UPDATE crashes SET bug = :new WHERE bug = :old AND variant {_LISTED}",
            # If either has yet to be re-keyed, both now have such crashes.
            "UPDATE bugs SET titled_by = '' WHERE seq = :new"
            " AND titled_by != (SELECT titled_by FROM bugs WHERE seq = :old)",
        ):
            db.execute(statement, {"listed": json.dumps(variants), "old": old, "new": new})
    query = (
        "SELECT DISTINCT severity FROM variants JOIN variant_counts ON variant = seq WHERE bug = ?"
    )
    for bug in {bug for pair in moves for bug in pair}:
        counters.rebuild(db, bug)
        if severities := [severity for (severity,) in db.execute(query, (bug,))]:
            worst = max(severities, key=SEVERITIES.index)
            db.execute("UPDATE bugs SET severity = ? WHERE seq = ?", (worst, bug))
