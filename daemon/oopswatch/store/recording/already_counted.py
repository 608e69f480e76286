"""Text that another parser has read before: after an upgrade, or a change of rules.

A cursor rests before a console's last crash, so that crash is read again at each start. Another
parser may title it differently, or start it at another line. Nothing has crashed, though, so it
stays counted where it is.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile
from sqlite3 import Connection, Row
from typing import NamedTuple

from oopswatch.kernel import Crash, excerpt_of
from oopswatch.store.queries import bugs, reports
from oopswatch.store.recording import counters
from oopswatch.store.recording.counters import CountedCrash
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.records import Batch, CommitResult

_REACH_BYTES = 64 << 10
"""How far apart two parsers can start one report."""

_MAX_READINGS = 8
"""Of the crashes nearest to one, to compare with it: as many as can be tangled."""


class Reading(NamedTuple):
    """A stored crash."""

    row: Row
    crash: Crash | None
    """None if its report was pruned."""


def earlier_readings(
    db: Connection, known: Row | None, crash: Crash, batch: Batch, parser: ParserSetup
) -> list[Reading]:
    """What other parsers made of a crash's lines. `known`, its row by id, comes first."""
    if batch.edge or (known and known["parser"] == parser.id):
        return []  # An edge sends only what its own store has accepted.
    query = """
        SELECT * FROM crashes WHERE stream = ? AND generation = ? AND offset BETWEEN ? AND ?
            AND parser != ? ORDER BY offset DESC
    """
    place = batch.stream, batch.cursor and batch.cursor.generation
    reach = crash.offset - _REACH_BYTES, crash.offset + _REACH_BYTES
    rows = db.execute(query, (*place, *reach, parser.id)).fetchall()
    end = crash.offset + _length(crash) if rows else 0
    rows = [row for row in rows if row["offset"] <= end and row != known][:_MAX_READINGS]
    nearby = (Reading(row, reports.load_as_stored(db, row["seq"])) for row in rows)
    found = [each for each in nearby if _shares_lines(each, crash)]
    return [Reading(known, reports.load_as_stored(db, known["seq"])), *found] if known else found


def keep(db: Connection, earlier: Sequence[Reading], crash: Crash, now: float) -> CommitResult:
    """Leave a crash in its bug. Only what the console has printed since is taken."""
    row = earlier[0].row
    stored = reports.load(db, row["seq"])
    before = bugs.load(db, row["bug"])
    seen = {line.text for _, each in earlier if each for line in excerpt_of(each).lines}
    has_grown = not seen.issuperset(_own_lines(crash)[-1:])
    panics = crash.panicked and not any(each.row["panicked"] for each in earlier)
    if not (stored and has_grown and (panics or (crash.complete and not stored.complete))):
        crash = stored or crash
        return CommitResult(crash=crash, bug=before, before=before, counted=False, changed=False)
    crash = replace(
        crash, id=row["id"], time=stored.time, machine=row["machine"], revision=row["revision"] + 1
    )
    old = CountedCrash.from_row(row)
    new = old._replace(panicked=old.panicked or panics)
    query = "UPDATE crashes SET revision = ?, panicked = ?, report_chars = ? WHERE seq = ?"
    db.execute(query, (crash.revision, new.panicked, len(crash.report), row["seq"]))
    reports.save(db, row["seq"], crash, now)
    counters.recount(db, old, new)
    return CommitResult(
        crash=crash,
        bug=bugs.load(db, row["bug"]),
        before=before,
        counted=False,
        changed=panics,
        first_panic=panics,
    )


def _shares_lines(earlier: Reading, crash: Crash) -> bool:
    """Whether most of either's lines are the other's, at the same place in the console."""
    if earlier.crash is None or crash.offset >= earlier.row["offset"] + _length(earlier.crash):
        return False
    one, other = set(_own_lines(earlier.crash)), set(_own_lines(crash))
    return 2 * len(one & other) > min(len(one), len(other))


def _own_lines(crash: Crash) -> list[str]:
    return [line.text for line in excerpt_of(crash).lines if line.dump == 0]


def _length(crash: Crash) -> int:
    """At least how many bytes lie between a crash's offset and the start of its last line."""
    lines = list(dropwhile(lambda line: line.dump != 0, excerpt_of(crash).lines))
    return sum(len(line.text) + 1 for line in lines[:-1])
