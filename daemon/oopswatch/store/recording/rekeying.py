"""Giving known bugs the keys that a new release, or new rules, find in their raw lines.

Old keys stay: people search for them, and an older daemon of a fleet still sends them.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from sqlite3 import Connection
from typing import Any, NamedTuple

import structlog

from oopswatch.kernel import Crash, excerpt_of, parse
from oopswatch.store.db.codec import storable
from oopswatch.store.parser_version import parser_id
from oopswatch.store.queries import bugs, reports
from oopswatch.store.recording import grouping
from oopswatch.store.records import is_sound

BATCH_BUGS = 20
"""Bugs parsed in one go: a fraction of a second, which is what stopping may have to wait."""

_UNPRINTED_KINDS = ("console-silent", "unexpected-reboot")
"""Their lines are whatever the console said last, which may be another crash."""

log = structlog.get_logger()


class ParserSetup:
    """This release's parser, with the user's rules and kernel map."""

    def __init__(self, **settings: Any) -> None:
        """Takes the keyword arguments of `parse`. Each is None or has an `identity`."""
        self.settings = settings

    @cached_property
    def id(self) -> str:
        """The same for two setups only if they give the same titles."""
        given = [value for _, value in sorted(self.settings.items()) if value is not None]
        return parser_id(*(value.identity for value in given))


DEFAULT_PARSER = ParserSetup()


class Rereading(NamedTuple):
    """One bug's stored crashes, as the current parser reads them."""

    bug: int
    title_crash: Crash | None
    """The crash that the bug is named after."""
    crashes: list[tuple[int, Crash]]
    """Each with its variant."""


def mark_current(db: Connection, bug_id: str, parser: ParserSetup) -> None:
    """Record that a bug's keys are this parser's."""
    db.execute("UPDATE bugs SET titled_by = ? WHERE id = ?", (parser.id, bug_id))


def stale_bugs(db: Connection, parser: ParserSetup) -> list[list[int]]:
    """Batches of the bugs that another parser keyed, the likeliest to crash again first."""
    query = "SELECT seq FROM bugs WHERE titled_by != ? AND count > 0 ORDER BY last_seen DESC"
    stale = [seq for (seq,) in db.execute(query, (parser.id,))]
    return [stale[start : start + BATCH_BUGS] for start in range(0, len(stale), BATCH_BUGS)]


def reread(db: Connection, seqs: Sequence[int], parser: ParserSetup) -> list[Rereading]:
    """Parse these bugs' raw lines again. It is slow, and so is left to a reader."""
    query = "SELECT seq, started_by FROM bugs WHERE seq = ?"
    return [
        _reread(db, parser, *row) for seq in seqs for row in db.execute(query, (seq,)).fetchall()
    ]


def apply(db: Connection, rereadings: Sequence[Rereading], parser: ParserSetup) -> int:
    """Re-key the bugs, and raise no alert. Returns how many changed."""
    changed = 0
    for seq, title_crash, crashes in rereadings:
        if not db.execute("UPDATE bugs SET titled_by = ? WHERE seq = ?", (parser.id, seq)).rowcount:
            continue  # It was lost with a damaged database meanwhile.
        before = bugs.load(db, seq)
        variants = {row[0] for row in db.execute("SELECT seq FROM variants WHERE bug = ?", (seq,))}
        for variant, crash in crashes:
            if variant in variants:  # Else a person has moved it meanwhile.
                grouping.adopt(db, seq, variant, crash)
        if title_crash and _may_take_title(db, seq, title_crash):
            grouping.describe(db, seq, title_crash)
        if (after := bugs.load(db, seq)).keys != before.keys:
            log.info("bug re-keyed", bug=after.id, title=after.title, was=before.title)
            changed += 1
    return changed


def _reread(db: Connection, parser: ParserSetup, seq: int, started_by: str) -> Rereading:
    bug, title_crash, crashes = bugs.load(db, seq), None, []
    for variant, stored in _samples(db, seq):
        # One that only resembles the bug gave it no key then, and gives it none now.
        if not grouping.shares_a_key(bug, stored) or not (crash := _parse_again(stored, parser)):
            continue
        is_starter = stored.id == started_by
        # A bug that began with a cut-off report must know that report when it comes again. But
        # a doubtful reading of other lines may be another bug's, which nobody would then hear of.
        if is_sound(crash) or (is_starter and not is_sound(stored) and crash.lines == stored.lines):
            crashes.append((variant, crash))
            if is_starter or (title_crash is None and stored.title == bug.keys[0]):
                title_crash = crash
    return Rereading(seq, title_crash, crashes)


def _may_take_title(db: Connection, seq: int, crash: Crash) -> bool:
    """Whether the title is one of the bug's keys, and either its title already or no other's."""
    query = """
        SELECT 1 FROM bug_keys JOIN bugs ON seq = bug WHERE bug = :bug AND key = :title
            AND (title = key OR NOT EXISTS (SELECT 1 FROM bugs WHERE title = :title AND count > 0))
    """
    return db.execute(query, {"bug": seq, "title": storable(crash.title)}).fetchone() is not None


def _samples(db: Connection, bug: int) -> Iterator[tuple[int, Crash]]:
    """The first and the latest report of each variant that has given the bug a key."""
    rows = db.execute(
        """
        SELECT variant, min(crash), max(crash) FROM reports JOIN crashes ON crash = seq
        WHERE reports.bug = :bug AND variant IN (SELECT variant FROM bug_keys WHERE bug = :bug)
        GROUP BY variant ORDER BY 2
        """,
        {"bug": bug},
    ).fetchall()
    for variant, *ends in rows:
        for seq in dict.fromkeys(ends):
            if crash := reports.load(db, seq):
                yield variant, crash


def _parse_again(stored: Crash, parser: ParserSetup) -> Crash | None:
    """The crash in the excerpt that has most of the same lines. Others may be tangled with it."""
    if stored.kind in _UNPRINTED_KINDS:
        return None
    try:
        found = list(parse(excerpt_of(stored).text, **parser.settings))
    except Exception:
        log.exception("cannot parse a stored crash again", crash=stored.id)
        return None
    own = set(stored.lines)
    best = max(found, key=lambda crash: len(own.intersection(crash.lines)), default=None)
    if best and 2 * len(own.intersection(best.lines)) > min(len(own), len(best.lines)):
        return best
    return None
