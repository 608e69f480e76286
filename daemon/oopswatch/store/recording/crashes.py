"""Storing a crash, so that it is counted once however often and wherever it is read."""

from dataclasses import replace
from sqlite3 import Connection, Row

from oopswatch.kernel import Crash
from oopswatch.runtime.clock import to_rfc3339, to_unix_s
from oopswatch.store.db.codec import storable
from oopswatch.store.machines import kernel_runs
from oopswatch.store.queries import bugs, reports
from oopswatch.store.recording import already_counted, counters, joining, resolution
from oopswatch.store.recording.counters import CountedCrash, Environment, Reach
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.records import Batch, Bug, CommitResult


def record(
    db: Connection, crash: Crash, batch: Batch, parser: ParserSetup, now: float
) -> CommitResult:
    """Count a new crash under its bug, or bring a known one up to date."""
    if crash.id is None or (machine := crash.machine) is None:
        raise ValueError("a crash needs an id and a machine to be stored")
    known = _by_id(db, crash.id) or _claim_as_copy(db, crash, machine, batch.stream)
    if earlier := already_counted.earlier_readings(db, known, crash, batch, parser):
        return already_counted.keep(db, earlier, crash, now)
    if known is None:
        return _insert(db, crash, machine, batch, parser, now)
    return _revise(db, known, crash, batch, parser, now)


def _has_revision(db: Connection, known: Row, crash: Crash) -> bool:
    """Whether this revision of a crash is stored already, or a later one.

    It is False for a crash that has a copy from another console, which raises the revision too.
    """
    has_copy = db.execute("SELECT 1 FROM crash_copies WHERE crash = ?", (known["seq"],)).fetchone()
    return known["revision"] >= crash.revision and not has_copy


def _by_id(db: Connection, crash_id: str) -> Row | None:
    row: Row | None = db.execute(
        "SELECT * FROM crashes WHERE id = :id"
        " OR seq = (SELECT crash FROM crash_copies WHERE id = :id)",
        {"id": crash_id},
    ).fetchone()
    return row


def _claim_as_copy(db: Connection, crash: Crash, machine: str, stream: str) -> Row | None:
    """The same crash as read from another console of the machine. No stream has one twice."""
    row: Row | None = db.execute(
        """
        SELECT * FROM crashes
        WHERE machine = :machine AND uptime_s = :uptime_s AND title = :title
            AND coalesce(boot_id = :boot_id, TRUE) AND stream != :stream
            AND :stream NOT IN (SELECT stream FROM crash_copies WHERE crash = seq)
        ORDER BY seq DESC LIMIT 1
        """,
        _description(crash) | {"machine": machine, "stream": stream},
    ).fetchone()
    if row:
        db.execute(
            "INSERT INTO crash_copies (id, crash, stream) VALUES (?, ?, ?)",
            (crash.id, row["seq"], stream),
        )
    return row


def _insert(
    db: Connection, crash: Crash, machine: str, batch: Batch, parser: ParserSetup, now: float
) -> CommitResult:
    crash = crash if crash.time else replace(crash, time=to_rfc3339(now))
    time = to_unix_s(crash.time, now)
    joined = joining.join(db, crash, batch, parser)
    bug, _, before, is_unchanged = joined
    environment = Environment.of(crash, machine)
    entry = _entry(db, crash, batch, joined, environment, time)
    values = _description(crash) | entry._asdict() | {"id": crash.id, "offset": crash.offset}
    values |= {
        "stream": batch.stream,
        "generation": batch.cursor and batch.cursor.generation,
        "machine": machine,
        "parser": parser.id,
    }
    (seq,) = db.execute(
        f"INSERT INTO crashes ({', '.join(values)}) VALUES (:{', :'.join(values)}) RETURNING seq",
        values,
    ).fetchone()
    reports.save(db, seq, crash, now, batch.packed)
    reach = counters.add(db, entry)
    may_return = before is not None and not batch.is_imported
    returned = may_return and resolution.reopen_if_returned(db, bug, crash, environment, now)
    # Most crashes are plain repeats, for which reading the bug again would be a tenth of the work.
    if before and is_unchanged and not returned and crash.kernel in (None, *before.kernels[:1]):
        after = _with_repeat(before, crash, time, reach)
    else:
        after = bugs.load(db, bug)
    return CommitResult(
        crash=crash,
        bug=after,
        before=before,
        counted=True,
        returned=returned,
        first_panic=crash.panicked,
        named=batch.machine,
    )


def _with_repeat(before: Bug, crash: Crash, time: float, reach: Reach) -> Bug:
    seen = to_rfc3339(time)
    return replace(
        before,
        count=before.count + 1,
        first_seen=min(before.first_seen, seen) if before.count else seen,
        last_seen=max(before.last_seen, seen) if before.count else seen,
        consoles=reach.consoles,
        machines=reach.machines,
        panicked=before.panicked or crash.panicked,
    )


def _revise(
    db: Connection, known: Row, incoming: Crash, batch: Batch, parser: ParserSetup, now: float
) -> CommitResult:
    stored = crash = None
    if not (batch.edge and _has_revision(db, known, incoming)):  # An edge numbers every change.
        stored = reports.load(db, known["seq"])
        incoming = reports.from_packed(batch.packed) if batch.packed else incoming
        crash = _successor(known, stored, incoming, batch)
    if crash is None or bugs.is_deleted(db, known["bug"]):
        same = bugs.load(db, known["bug"])
        return CommitResult(
            crash=stored or incoming, bug=same, before=same, counted=False, changed=False
        )
    joined = joining.rejoin(db, known, crash, batch, parser)
    bug, _, before, _ = joined
    environment = Environment.of(crash, known["machine"])
    old, new = (
        CountedCrash.from_row(known),
        _entry(db, crash, batch, joined, environment, known["time"]),
    )
    new = new._replace(timed=new.timed or old.timed)
    values = _description(crash) | new._asdict()
    db.execute(
        f"UPDATE crashes SET {', '.join(f'{name} = :{name}' for name in values)} WHERE seq = :seq",
        values | {"seq": known["seq"]},
    )
    reports.save(db, known["seq"], crash, now)
    counters.recount(db, old, new)
    has_moved = (new.bug, new.kernel, new.build) != (old.bug, old.kernel, old.build)
    may_return = has_moved and not batch.is_imported
    returned = may_return and resolution.reopen_if_returned(db, bug, crash, environment, now)
    return CommitResult(
        crash=crash,
        bug=bugs.load(db, bug),
        before=before,
        counted=False,
        returned=returned,
        first_panic=crash.panicked and not old.panicked,
        named=batch.machine,
    )


def _successor(known: Row, stored: Crash | None, incoming: Crash, batch: Batch) -> Crash | None:
    """The record to keep from now on; None if the incoming one adds nothing."""
    is_fuller = len(incoming.report) > known["report_chars"]
    if not is_fuller and (batch.is_imported or not _is_correction(known, stored, incoming)):
        return None
    # A crash is dated when it is first read, not when it is read again.
    time = stored.time if stored else to_rfc3339(known["time"])
    crash = replace(
        incoming, id=known["id"], time=time, machine=known["machine"], revision=known["revision"]
    )
    if crash == stored:
        return None
    return replace(crash, revision=max(incoming.revision, known["revision"] + 1))


def _is_correction(known: Row, stored: Crash | None, incoming: Crash) -> bool:
    """Whether a report that is no fuller than the stored one should still replace it."""
    if incoming.id != known["id"] or storable(incoming.source or "") != known["source"]:
        return False  # Of one machine's consoles, the fullest is kept.
    if stored is None:
        return incoming.revision > int(known["revision"])
    # Reading again starts the revisions again, and may pause in the middle of the crash.
    is_only_the_start = len(incoming.report) < len(stored.report) and (
        stored.report.startswith(incoming.report) or (stored.complete and not incoming.complete)
    )
    return incoming.revision >= known["revision"] and not is_only_the_start


def _entry(
    db: Connection,
    crash: Crash,
    batch: Batch,
    joined: joining.Joined,
    environment: Environment,
    time: float,
) -> CountedCrash:
    return CountedCrash(
        bug=joined.bug,
        variant=joined.variant,
        environment=environment.row(db),
        time=time,
        source=environment.source,
        host=environment.host,
        kernel=environment.kernel,
        build=environment.build,
        test=storable(crash.test or ""),
        panicked=crash.panicked,
        timed=not batch.is_imported and kernel_runs.covers(db, environment, time),
    )


def _description(crash: Crash) -> dict[str, object]:
    return {
        "revision": crash.revision,
        "title": storable(crash.title),
        "boot_id": crash.boot_id and storable(crash.boot_id),
        "uptime_s": crash.uptime_s,
        "report_chars": len(crash.report),
    }
