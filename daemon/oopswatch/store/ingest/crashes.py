"""Storing a crash, so that it is counted once however often and wherever it is told."""

from dataclasses import replace
from sqlite3 import Connection, Row
from typing import NamedTuple

from oopswatch.kernel import Crash
from oopswatch.store.db.codec import storable, to_rfc3339, to_unix_s
from oopswatch.store.ingest import counters, grouping
from oopswatch.store.ingest.counters import Entry
from oopswatch.store.queries import bugs, reports
from oopswatch.store.records import Bug, CommitResult, is_sound


class Origin(NamedTuple):
    """Where a crash was read."""

    stream: str
    generation: int | None
    machine: str | None
    packed: bytes | None = None
    """Its report as `reports` would pack it, if it came that way. It then needs no excerpt."""


def record(db: Connection, crash: Crash, origin: Origin, now: float) -> CommitResult:
    """Count a new crash under its bug, or bring a known one up to date."""
    if crash.id is None:
        raise ValueError("a crash needs an id to be stored")
    origin = origin._replace(machine=origin.machine and storable(origin.machine))
    known = _by_id(db, crash.id) or _claim_as_copy(db, crash, origin)
    if known is None:
        return _insert(db, crash, origin, now)
    return _revise(db, known, reports.from_packed(origin.packed) if origin.packed else crash, now)


def has_revision(db: Connection, crash: Crash) -> bool:
    """Whether this revision of a crash is stored already, or a later one.

    Another console's copy raises the stored revision too, so a crash with one may not be judged so.
    """
    query = """
        SELECT 1 FROM crashes WHERE id = ? AND revision >= ?
            AND NOT EXISTS (SELECT 1 FROM crash_copies WHERE crash = seq)
    """
    return db.execute(query, (crash.id, crash.revision)).fetchone() is not None


def _by_id(db: Connection, crash_id: str) -> Row | None:
    row: Row | None = db.execute(
        "SELECT * FROM crashes WHERE id = :id"
        " OR seq = (SELECT crash FROM crash_copies WHERE id = :id)",
        {"id": crash_id},
    ).fetchone()
    return row


def _claim_as_copy(db: Connection, crash: Crash, origin: Origin) -> Row | None:
    """The same crash as another console of the machine told it. No stream tells one twice."""
    if origin.machine is None:
        return None
    row: Row | None = db.execute(
        """
        SELECT * FROM crashes
        WHERE machine = :machine AND uptime_s = :uptime_s AND title = :title
            AND coalesce(boot_id = :boot_id, TRUE) AND stream != :stream
            AND :stream NOT IN (SELECT stream FROM crash_copies WHERE crash = seq)
        ORDER BY seq DESC LIMIT 1
        """,
        _description(crash) | origin._asdict(),
    ).fetchone()
    if row:
        db.execute(
            "INSERT INTO crash_copies (id, crash, stream) VALUES (?, ?, ?)",
            (crash.id, row["seq"], origin.stream),
        )
    return row


def _insert(db: Connection, crash: Crash, origin: Origin, now: float) -> CommitResult:
    crash = crash if crash.time else replace(crash, time=to_rfc3339(now))
    time = to_unix_s(crash.time, now)
    bug, before = _join(db, grouping.find(db, crash), crash, time)
    entry = Entry.of(crash, bug, time)
    values = _description(crash) | entry._asdict() | {"id": crash.id, "offset": crash.offset}
    values |= {"stream": origin.stream, "generation": origin.generation, "machine": origin.machine}
    (seq,) = db.execute(
        f"INSERT INTO crashes ({', '.join(values)}) VALUES (:{', :'.join(values)}) RETURNING seq",
        values,
    ).fetchone()
    reports.save(db, seq, crash, now, origin.packed)
    consoles = counters.add(db, entry)
    returned = _reopen_if_returned(db, entry, crash, before)
    after = None if returned else _after_a_repeat(before, crash, time, consoles)
    return CommitResult(
        crash=crash,
        bug=after or bugs.load(db, bug),
        before=before,
        counted=True,
        returned=returned,
        first_panic=crash.panicked,
        machine=origin.machine,
    )


def _after_a_repeat(before: Bug | None, crash: Crash, time: float, consoles: int) -> Bug | None:
    """The bug, without reading it again, if the crash has changed nothing but its counts."""
    if not (
        before
        and before.count > 0
        and crash.severity == before.severity
        and crash.kernel in (None, *before.kernels[:1])
        and {crash.title, *crash.keys} <= set(before.keys)
    ):
        return None
    seen = to_rfc3339(time)
    return replace(
        before,
        count=before.count + 1,
        first_seen=min(before.first_seen, seen),
        last_seen=max(before.last_seen, seen),
        consoles=consoles,
        panicked=before.panicked or crash.panicked,
    )


def _revise(db: Connection, known: Row, told: Crash, now: float) -> CommitResult:
    stored = reports.load(db, known["seq"])
    crash = _successor(known, stored, told)
    if crash is None:
        same = bugs.load(db, known["bug"])
        return CommitResult(
            crash=stored or told, bug=same, before=same, counted=False, changed=False
        )
    bug, before = _regroup(db, known, crash)
    old, new = Entry.from_row(known), Entry.of(crash, bug, known["time"])
    values = _description(crash) | new._asdict()
    db.execute(
        f"UPDATE crashes SET {', '.join(f'{name} = :{name}' for name in values)} WHERE seq = :seq",
        values | {"seq": known["seq"]},
    )
    reports.save(db, known["seq"], crash, now)
    if new != old:
        counters.remove(db, old)
        counters.add(db, new)
    is_placed_anew = (new.bug, new.kernel, new.build) != (old.bug, old.kernel, old.build)
    returned = is_placed_anew and _reopen_if_returned(db, new, crash, before)
    return CommitResult(
        crash=crash,
        bug=bugs.load(db, bug),
        before=before,
        counted=False,
        returned=returned,
        first_panic=crash.panicked and not old.panicked,
        machine=known["machine"],
    )


def _reopen_if_returned(db: Connection, entry: Entry, crash: Crash, before: Bug | None) -> bool:
    """Whether a bug that was resolved has crashed on a build that should have had the fix."""
    if before is None or not (entry.kernel or is_sound(crash)):
        return False  # A report that lost its kernel's name most likely comes from an old one.
    was_resolved, is_unfixed = db.execute(
        """
        SELECT count(*), max(kernel = :kernel AND kernel != '' AND (:build = '' OR build = :build))
        FROM unfixed_builds WHERE bug = :bug
        """,
        entry._asdict(),
    ).fetchone()
    if not was_resolved or is_unfixed:
        return False
    db.execute("UPDATE bugs SET state = 'open' WHERE seq = ?", (entry.bug,))
    return True


def _successor(known: Row, stored: Crash | None, told: Crash) -> Crash | None:
    """The record to keep from now on; None if what was told adds nothing."""
    if len(told.report) <= known["report_chars"] and not _is_correction(known, stored, told):
        return None
    # A crash is dated when it is first read, not when it is read again.
    time = stored.time if stored else to_rfc3339(known["time"])
    crash = replace(told, id=known["id"], time=time, revision=known["revision"])
    if crash == stored:
        return None
    return replace(crash, revision=max(told.revision, known["revision"] + 1))


def _is_correction(known: Row, stored: Crash | None, told: Crash) -> bool:
    """Whether a report that is no fuller than the stored one should still replace it."""
    if told.id != known["id"] or storable(told.source or "") != known["source"]:
        return False  # Of one machine's consoles, the fullest is kept.
    if stored is None:
        return told.revision > int(known["revision"])
    # Reading again starts the revisions again, and may pause in the middle of the crash.
    is_only_the_start = len(told.report) < len(stored.report) and (
        stored.report.startswith(told.report) or (stored.complete and not told.complete)
    )
    return told.revision >= known["revision"] and not is_only_the_start


def _regroup(db: Connection, known: Row, crash: Crash) -> tuple[int, Bug | None]:
    """The bug of a revised crash: late lines can change its title, and so where it belongs."""
    current = known["bug"]
    is_retitled = storable(crash.title) != known["title"]
    before = bugs.load(db, current)
    if not grouping.rests_on(db, current, crash):
        stays = not is_retitled and grouping.shares_a_key(before, crash)
        return _join(db, current if stays else grouping.find(db, crash), crash, known["time"])
    grouping.disown_aliases(db, current)
    found = grouping.find(db, crash) if is_retitled else current
    if found not in (None, current):
        return _join(db, found, crash, known["time"])
    grouping.rename(db, current, crash)  # It was announced already; a new bug would be again.
    return current, before


def _join(db: Connection, bug: int | None, crash: Crash, time: float) -> tuple[int, Bug | None]:
    """Join `bug`, or start one. Returns the bug's row and what it was before."""
    if bug is None:
        return grouping.start(db, crash, time), None
    before = bugs.load(db, bug)
    grouping.learn(db, bug, before, crash)
    return bug, before


def _description(crash: Crash) -> dict[str, object]:
    return {
        "revision": crash.revision,
        "title": storable(crash.title),
        "boot_id": crash.boot_id and storable(crash.boot_id),
        "uptime_s": crash.uptime_s,
        "report_chars": len(crash.report),
    }
