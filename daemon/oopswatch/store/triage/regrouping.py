"""Corrections to which crashes make up a bug: merging, splitting and deleting; and undoing."""

import json
from collections.abc import Sequence
from operator import itemgetter
from sqlite3 import Connection, Row

from oopswatch.kernel import SEVERITIES, Crash
from oopswatch.store import changes
from oopswatch.store.alerting import history as alert_history
from oopswatch.store.db.codec import storable
from oopswatch.store.errors import InvalidChange, UnknownId
from oopswatch.store.queries import bugs, reports
from oopswatch.store.recording import counters, grouping, resolution, similarity
from oopswatch.store.recording.counters import CountedCrash
from oopswatch.store.records import is_sound
from oopswatch.store.triage.decisions import MAX_NOTE_CHARS, TriageResult

_LISTED = "IN (SELECT value FROM json_each(:listed))"


def merge(db: Connection, ids: Sequence[str], now: float) -> TriageResult:
    """Move all crashes and keys into the first bug, which keeps its title, state and mutes."""
    into, *others = bugs.seqs_of(db, ids)
    if not others:
        raise InvalidChange("merging takes at least two different bugs")
    action, target = changes.TriageAction(db, "merge", now), bugs.load(db, into)
    merged = [bugs.load(db, other) for other in others]
    summary = f"Merged {', '.join(bug.id for bug in merged)} into {target.id}"
    action.log(into, summary, changes.snapshot(db, into))
    for other in others:
        variants = [row["seq"] for row in _variants(db, other)]
        action.log(other, summary, changes.snapshot(db, other, losing=variants))
        if target.state == "resolved":
            resolution.mark_unfixed(db, into, seen_in=other)
        _move(db, variants, other, into)
        alert_history.merge(db, into, other)
        db.execute("UPDATE bugs SET merged_into = ? WHERE seq = ?", (into, other))
    notes = "\n".join(dict.fromkeys(bug.note for bug in (target, *merged) if bug.note))
    link = next((bug.link for bug in (target, *merged) if bug.link), None)
    query = "UPDATE bugs SET note = ?, link = ? WHERE seq = ?"
    db.execute(query, (notes[:MAX_NOTE_CHARS] or None, link, into))
    return TriageResult(action.number, summary, [bugs.load(db, into)])


def split(
    db: Connection,
    bug_id: str,
    now: float,
    *,
    titles: Sequence[str] = (),
    crashes: Sequence[str] = (),
) -> TriageResult:
    """Move the crashes with these titles or ids into one new bug, which is not announced.

    With neither, each of the bug's further titles gets a bug of its own. The outcome has the old
    bug first.
    """
    (old,) = bugs.seqs_of(db, [bug_id])
    if titles or crashes:
        chosen = _with_titles(db, old, titles)
        groups = [chosen + _set_apart(db, old, crashes, chosen)]
    else:
        groups = _by_title(db, old)
    leaving = [variant for group in groups for variant in group]
    if all(row["seq"] in leaving for row in _variants(db, old) if row["crashes"]):
        raise InvalidChange(f"that would leave {bug_id} with no crash: choose only some of them")
    before = changes.snapshot(db, old, losing=leaving)
    new = {}
    for group in groups:
        bug = _bug_for(db, old, group)
        new[bug] = changes.snapshot(db, bug)
        db.execute("UPDATE bugs SET merged_into = NULL WHERE seq = ?", (bug,))
        _move(db, group, old, bug)
        for variant in _variants(db, bug):
            grouping.add_keys(db, bug, variant["seq"], [variant["title"]])
        alert_history.split(db, old, bug)
        _name_after_crashes(db, bug)
    _name_after_crashes(db, old)
    after = [bugs.load(db, bug) for bug in (old, *new)]
    summary = f"Split {', '.join(bug.id for bug in after[1:])} off {after[0].id}"
    action = changes.TriageAction(db, "split", now)
    for bug, snapshot in ((old, before), *new.items()):
        action.log(bug, summary, snapshot)
    return TriageResult(action.number, summary, after)


def delete(db: Connection, ids: Sequence[str], now: float) -> TriageResult:
    """Erase bugs with their reports and counts. One that crashes again is a new bug.

    The rows of their crashes stay until they are pruned, so that reading one again does nothing.
    """
    chosen, action = bugs.seqs_of(db, ids), changes.TriageAction(db, "delete", now)
    deleted = [bugs.load(db, bug) for bug in chosen]
    # Whoever names a merged bug may not know of the merge, and there is no undoing this.
    if merged := set(ids) - {bug.id for bug in deleted}:
        raise InvalidChange(f"{min(merged)} was merged into another bug: delete that by its own id")
    for bug in chosen:
        counters.clear(db, bug)
        alert_history.delete(db, bug)
        for statement in (
            *(
                f"DELETE FROM {table} WHERE bug IN ({bugs.WITH_MERGED})"
                for table in ("reports", "bug_keys", "mutes", "unfixed_builds")
            ),
            f"UPDATE changes SET summary = '', before = NULL WHERE bug IN ({bugs.WITH_MERGED})",
            "UPDATE variants SET frames = '', stack = NULL WHERE bug = :bug",
            "UPDATE crashes SET timed = TRUE WHERE bug = :bug",  # No run may count them again.
            "UPDATE bugs SET state = 'deleted', custom_title = NULL, note = NULL, link = NULL"
            f" WHERE seq IN ({bugs.WITH_MERGED})",
        ):
            db.execute(statement, {"bug": bug})
        action.log(bug, "Deleted")
    return TriageResult(action.number, "Deleted", deleted, undoable=False)


def undo(db: Connection, action: int | None, now: float) -> TriageResult:
    """Put back what an action replaced; with None, what the latest one did."""
    change = changes.find(db, action)
    if change is None:
        raise UnknownId("there is nothing to undo" if action is None else f"no change {action}")
    if change.what in ("delete", "return", "undo"):
        raise InvalidChange(f"change {change.action} ({change.what}) cannot be undone")
    if not change.undoable:
        raise InvalidChange(
            f"change {change.action} was undone already, or one of its bugs has changed since"
        )
    undoing = changes.TriageAction(db, "undo", now)
    snapshots = changes.take_snapshots(db, change.action)
    for bug, summary, snapshot in snapshots:
        snapshot.restore(db, bug)
        undoing.log(bug, f"Undid: {summary}")
    if change.what in ("merge", "split"):
        (first, _, _), *others = snapshots
        for other, _, snapshot in others:
            if change.what == "merge":
                _move(db, _with_successors(db, first, snapshot.variants), first, other)
                alert_history.split(db, first, other)
            else:
                _move(db, [row["seq"] for row in _variants(db, other)], other, first)
                alert_history.merge(db, first, other)
                db.execute("UPDATE bugs SET merged_into = ? WHERE seq = ?", (first, other))
    restored = [bugs.load(db, bug) for bug, _, _ in snapshots]
    visible = [bug for bug in restored if bug.count]
    return TriageResult(undoing.number, f"Undid: {change.summary}", visible, undoable=False)


def _variants(db: Connection, bug: int) -> list[Row]:
    """A bug's variants, the oldest first, each with `crashes`, `is_key` and `first_title`."""
    query = """
        SELECT *, (SELECT total(count) FROM variant_counts WHERE variant = seq) AS crashes,
            title IN (SELECT key FROM bug_keys WHERE bug = :bug) AS is_key,
            (SELECT title FROM variants AS oldest
                WHERE oldest.seq = coalesce(variants.predecessor, variants.seq)) AS first_title
        FROM variants WHERE bug = :bug ORDER BY seq
    """
    return db.execute(query, {"bug": bug}).fetchall()


def _with_successors(db: Connection, bug: int, variants: Sequence[int]) -> list[int]:
    """These variants, and those in which their crashes have been counted since a re-keying."""
    chosen = set(variants)
    return [row["seq"] for row in _variants(db, bug) if chosen & {row["seq"], row["predecessor"]}]


def _move(db: Connection, variants: Sequence[int], old: int, new: int) -> None:
    values = {"listed": json.dumps(variants), "old": old, "new": new}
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
        db.execute(statement, values)
    for bug in (old, new):
        counters.rebuild(db, bug)
        if severities := [row["severity"] for row in _variants(db, bug) if row["crashes"]]:
            worst = max(severities, key=SEVERITIES.index)
            db.execute("UPDATE bugs SET severity = ? WHERE seq = ?", (worst, bug))


def _by_title(db: Connection, bug: int) -> list[list[int]]:
    """The variants of each title but the bug's own. Those of damaged reports are left alone."""
    named = [row for row in _variants(db, bug) if row["crashes"] and row["is_key"]]
    groups: dict[str, list[int]] = {}
    for row in named:
        groups.setdefault(row["first_title"], []).append(row["seq"])
    own = bugs.load(db, bug)
    if len(groups) <= 1:
        raise InvalidChange(f"the crashes of {own.id} have one title: choose those to split off")
    staying = next((row for row in named if row["title"] == own.keys[0]), named[0])
    del groups[staying["first_title"]]
    return list(groups.values())


def _with_titles(db: Connection, bug: int, titles: Sequence[str]) -> list[int]:
    wanted = set(map(storable, titles))
    rows = [row for row in _variants(db, bug) if row["crashes"] and row["title"] in wanted]
    if missing := wanted - {row["title"] for row in rows}:
        raise InvalidChange(f"no crash of {bugs.load(db, bug).id} is titled {min(missing)!r}")
    return _with_successors(db, bug, [row["seq"] for row in rows])


def _set_apart(db: Connection, bug: int, ids: Sequence[str], leaving: list[int]) -> list[int]:
    """Variants that hold these crashes and no other, apart from those that are `leaving` anyway."""
    rows = {}
    for crash_id in ids:
        row = db.execute("SELECT * FROM crashes WHERE id = ?", (storable(crash_id),)).fetchone()
        if row is None or row["bug"] != bug:
            raise UnknownId(f"{bugs.load(db, bug).id} has no crash with the id {crash_id!r}")
        rows[row["seq"]] = row
    variants = []
    for variant in _variants(db, bug):
        chosen = [row for row in rows.values() if row["variant"] == variant["seq"]]
        if chosen and variant["seq"] not in leaving:
            is_whole = len(chosen) == variant["crashes"]
            variants.append(variant["seq"] if is_whole else _divide(db, variant, chosen))
    return variants


def _divide(db: Connection, variant: Row, crashes: Sequence[Row]) -> int:
    """Move some of a variant's crashes to a new one. Later ones go to the more similar stack."""
    bug = variant["bug"]
    (new,) = db.execute(
        "INSERT INTO variants (bug, title, kind, severity, frames)"
        " SELECT bug, title, kind, severity, frames FROM variants WHERE seq = ? RETURNING seq",
        (variant["seq"],),
    ).fetchone()
    for row in crashes:
        db.execute("UPDATE crashes SET variant = ? WHERE seq = ?", (new, row["seq"]))
        entry = CountedCrash.from_row(row)
        counters.recount(db, entry, entry._replace(variant=new))
    grouping.add_keys(db, bug, variant["seq"], [variant["title"]])
    for each in (variant["seq"], new):
        if (crash := _sample(db, bug, each)) and is_sound(crash):
            similarity.remember(db, each, crash, afresh=True)
    return int(new)


def _bug_for(db: Connection, old: int, variants: Sequence[int]) -> int:
    """The bug that these variants were before a merge, so that its id is theirs; else a new one."""
    row = db.execute(
        f"""
        SELECT seq FROM bugs WHERE seq IN ({bugs.WITH_MERGED}) AND seq != :bug
            AND title IN (SELECT title FROM variants WHERE seq {_LISTED})
        """,
        {"bug": old, "listed": json.dumps(variants)},
    ).fetchone()
    return int(row["seq"]) if row else grouping.create(db, title="")


def _name_after_crashes(db: Connection, seq: int) -> None:
    """Name a bug after its oldest variant, unless it has a title that is still its own."""
    variants = [row for row in _variants(db, seq) if row["crashes"]]
    is_named = "SELECT 1 FROM bugs JOIN bug_keys ON bug = seq AND key = title WHERE seq = ?"
    if db.execute(is_named, (seq,)).fetchone():
        return
    first = max(variants, key=itemgetter("is_key"))
    bare = Crash(title=first["title"], kind=first["kind"], severity=first["severity"])
    grouping.describe(db, seq, _sample(db, seq, first["seq"]) or bare)
    grouping.add_keys(db, seq, first["seq"], [first["title"]])
    db.execute("UPDATE bugs SET title = ?, started_by = '' WHERE seq = ?", (first["title"], seq))


def _sample(db: Connection, bug: int, variant: int) -> Crash | None:
    """The latest crash of a variant that still has its report."""
    row = db.execute(
        "SELECT crash FROM reports JOIN crashes ON seq = crash"
        " WHERE reports.bug = ? AND variant = ? ORDER BY reports.time DESC",
        (bug, variant),
    ).fetchone()
    return reports.load(db, row["crash"]) if row else None
