"""After an upgrade, giving known bugs the keys that the new parser finds in their raw lines.

Old keys stay: people search for them, and an older daemon of a fleet still sends them.
"""

from collections.abc import Iterator, Sequence
from sqlite3 import Connection
from typing import NamedTuple

import structlog

from oopswatch.kernel import Crash, excerpt_of, parse
from oopswatch.store.ingest import grouping
from oopswatch.store.parser_version import parser_id
from oopswatch.store.queries import bugs, reports
from oopswatch.store.records import is_sound

BATCH_BUGS = 20
"""Bugs parsed in one go: a fraction of a second, which is what stopping may have to wait."""

MAX_TITLES = 8
"""Of one bug's crashes. The first and the latest report of each are read again."""

_UNPRINTED_KINDS = ("console-silent", "unexpected-reboot")
"""Their lines are whatever the console said last, which may be another crash."""

log = structlog.get_logger()


class Rereading(NamedTuple):
    """One bug's stored crashes, as this release reads them."""

    bug: int
    namesake: Crash | None
    """The crash that the bug is named after."""
    crashes: list[Crash]


def stale_bugs(db: Connection) -> list[list[int]]:
    """Batches of the bugs that another parser keyed, the likeliest to crash again first."""
    query = "SELECT seq FROM bugs WHERE titled_by != ? ORDER BY last_seen DESC"
    stale = [seq for (seq,) in db.execute(query, (parser_id(),))]
    return [stale[start : start + BATCH_BUGS] for start in range(0, len(stale), BATCH_BUGS)]


def reread(db: Connection, seqs: Sequence[int]) -> list[Rereading]:
    """Parse these bugs' raw lines again. It is slow, and so is left to a reader."""
    query = "SELECT seq, started_by FROM bugs WHERE seq = ?"
    return [_reread(db, *row) for seq in seqs for row in db.execute(query, (seq,)).fetchall()]


def apply(db: Connection, rereadings: Sequence[Rereading]) -> int:
    """Re-key the bugs, and raise no alert. Returns how many changed."""
    changed = 0
    for seq, namesake, crashes in rereadings:
        if not db.execute(
            "UPDATE bugs SET titled_by = ? WHERE seq = ?", (parser_id(), seq)
        ).rowcount:
            continue  # It was lost with a damaged database meanwhile.
        before = bugs.load(db, seq)
        for crash in crashes:
            grouping.adopt(db, seq, crash)
        if namesake:
            grouping.retitle(db, seq, namesake)
        if (after := bugs.load(db, seq)).keys != before.keys:
            log.info("bug re-keyed", bug=after.id, title=after.title, was=before.title)
            changed += 1
    return changed


def _reread(db: Connection, seq: int, started_by: str) -> Rereading:
    bug, namesake, crashes = bugs.load(db, seq), None, []
    for stored in _samples(db, seq):
        # One that only fits the bug taught it nothing then, and teaches it nothing now.
        if not grouping.shares_a_key(bug, stored) or not (crash := _parse_again(stored)):
            continue
        is_starter = stored.id == started_by
        # A bug that began with a cut-off report must know that report when it comes again. But
        # a doubtful reading of other lines may be another bug's, which would then go untold.
        if is_sound(crash) or (is_starter and not is_sound(stored) and crash.lines == stored.lines):
            crashes.append(crash)
            if is_starter or (namesake is None and stored.title == bug.title):
                namesake = crash
    return Rereading(seq, namesake, crashes)


def _samples(db: Connection, bug: int) -> Iterator[Crash]:
    rows = db.execute(
        "SELECT min(crash), max(crash) FROM reports JOIN crashes ON crash = seq"
        " WHERE reports.bug = ? GROUP BY title ORDER BY 1 LIMIT ?",
        (bug, MAX_TITLES),
    )
    for seq in sorted({seq for row in rows for seq in row}):
        if crash := reports.load(db, seq):
            yield crash


def _parse_again(stored: Crash) -> Crash | None:
    """The crash in the excerpt that has most of the same lines. Others may be tangled with it."""
    if stored.kind in _UNPRINTED_KINDS:
        return None
    try:
        found = list(parse(excerpt_of(stored).text))
    except Exception:
        log.exception("cannot parse a stored crash again", crash=stored.id)
        return None
    own = set(stored.lines)
    best = max(found, key=lambda crash: len(own.intersection(crash.lines)), default=None)
    if best and 2 * len(own.intersection(best.lines)) > min(len(own), len(best.lines)):
        return best
    return None
