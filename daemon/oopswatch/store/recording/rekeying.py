"""Giving known bugs the keys and causes that a new release, or new rules, find in their raw lines.

Old keys stay: people search for them, and an older daemon of a fleet still sends them.
"""

import hashlib
import json
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from sqlite3 import Connection, Row
from typing import Any, NamedTuple

import structlog
from msgspec.structs import replace

from oopswatch.grouping import MAX_VARIANTS, Signature
from oopswatch.kernel import Crash, excerpt_of, parse, upgraded
from oopswatch.store.db.codec import storable
from oopswatch.store.queries import bugs, reports
from oopswatch.store.recording import variants
from oopswatch.store.records import is_sound
from oopswatch.store.transactions import reads, writes

PARSER_VERSION = 1
"""Raise it when a report's title, keys or signature change. tests/store/titles.txt holds it."""

BATCH_BUGS = 20
"""Bugs parsed in one go: mostly a fraction of a second, which stopping may have to wait."""

_MAX_PARSED = 500
"""Of the reports of one bug that differ in more than numbers. It bounds the time to seconds."""

_NO_DIGITS = dict.fromkeys(map(ord, string.hexdigits))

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
        given = [value.identity for _, value in sorted(self.settings.items()) if value is not None]
        parts = "\0".join([str(PARSER_VERSION), *filter(None, given)])
        return hashlib.blake2b(parts.encode(), digest_size=4).hexdigest()


DEFAULT_PARSER = ParserSetup()


class _Cause(NamedTuple):
    crash: Crash
    signature: Signature


class Rereading(NamedTuple):
    """One bug's stored crashes, as the current parser reads them."""

    bug: int
    title_crash: Crash | None
    """The crash that the bug is named after."""
    causes: dict[int, list[_Cause]]
    """By variant. One from before causes were told apart may have several."""
    functions: dict[int, set[str]]


@reads
def stale_bugs(db: Connection, parser: ParserSetup) -> list[list[int]]:
    """Batches of the bugs that another parser keyed, the likeliest to crash again first."""
    query = "SELECT seq FROM bugs WHERE titled_by != ? AND count > 0 ORDER BY last_seen DESC"
    stale = [seq for (seq,) in db.execute(query, (parser.id,))]
    return [stale[start : start + BATCH_BUGS] for start in range(0, len(stale), BATCH_BUGS)]


@reads
def reread(db: Connection, seqs: Sequence[int], parser: ParserSetup) -> list[Rereading]:
    """Parse the raw lines of those that are stale again. It is slow, and so is left to a reader."""
    query = "SELECT * FROM bugs WHERE seq = ? AND titled_by != ?"
    rows = [row for seq in seqs for row in db.execute(query, (seq, parser.id))]
    return [_reread(db, row, parser) for row in rows]


@writes
def apply(db: Connection, rereadings: Sequence[Rereading], parser: ParserSetup) -> int:
    """Re-key the bugs, and raise no alert. Returns how many changed."""
    changed = 0
    for seq, title_crash, causes, functions in rereadings:
        query = """
            UPDATE bugs SET titled_by = :parser
            WHERE seq = :seq AND titled_by != :parser AND state != 'deleted'
        """
        if not db.execute(query, {"parser": parser.id, "seq": seq}).rowcount:
            continue  # A crash has hastened it, or it is gone.
        before = bugs.load(db, seq)
        query = "SELECT seq FROM variants WHERE bug = ?"
        for (variant,) in db.execute(query, (seq,)).fetchall():  # A person may have moved some.
            variants.add_functions(db, variant, functions.get(variant, set()))
            _sign(db, seq, variant, causes.get(variant, ()))
        if title_crash and _may_take_title(db, seq, title_crash):
            variants.describe(db, seq, title_crash)
        elif title_crash:
            variants.locate(db, seq, title_crash)
        variants.tell_apart(db, [seq])
        if (after := bugs.load(db, seq)).keys != before.keys:
            log.info("bug re-keyed", bug=after.id, title=after.title, was=before.title)
            changed += 1
    return changed


def parse_again(stored: Crash, parser: ParserSetup) -> Crash | None:
    """The crash as this parser reads its excerpt, if that reading can be trusted."""
    excerpt = excerpt_of(stored)
    if stored.kind in _UNPRINTED_KINDS or not excerpt.lines:
        return None
    try:
        found = list(parse(excerpt.text, **parser.settings))
    except Exception:
        log.exception("cannot parse a stored crash again", crash=stored.id)
        return None
    own = {number for number, line in enumerate(excerpt.lines, 1) if line.dump == 0}
    # Other crashes may be tangled with it.
    best = max(found, key=lambda crash: len(own.intersection(crash.lines)), default=None)
    if best is None or 2 * len(own.intersection(best.lines)) <= min(len(own), len(best.lines)):
        return None
    # A doubtful reading of other lines may be another bug's, which nobody would then hear of.
    is_no_worse = best.title == stored.title or (not is_sound(stored) and own == set(best.lines))
    return best if is_sound(best) or is_no_worse else None


def signature_of(stored: Crash, again: Crash) -> Signature:
    """That of a crash's new reading, with the keys of both. Its excerpt may not show its build."""
    old, new = Signature.of(stored), Signature.of(again)
    return replace(new, keys=tuple(dict.fromkeys(old.keys + new.keys)), build=old.build)


def _reread(db: Connection, bug: Row, parser: ParserSetup) -> Rereading:
    title_crash, parsed = None, set[object]()
    causes: defaultdict[int, list[_Cause]] = defaultdict(list)
    functions: defaultdict[int, set[str]] = defaultdict(set)
    for variant, has_keys, stored in _samples(db, bug["seq"]):
        functions[variant] |= variants.functions_of(stored)
        form = (variant, stored.frames, stored.code, stored.report.translate(_NO_DIGITS))
        is_full = len(parsed) >= _MAX_PARSED and variant in causes
        # One that only resembles the bug gave it no key then, and gives it none now.
        if not has_keys or is_full or form in parsed or (stored.ambiguous and variant in causes):
            continue
        parsed.add(form)
        again = parse_again(stored, parser)
        causes[variant].append(_Cause(stored, signature_of(stored, again or upgraded(stored))))
        is_namer = title_crash is None and stored.title == bug["title"]
        if again and (is_namer or stored.id == bug["started_by"]):
            title_crash = again
    return Rereading(bug["seq"], title_crash, causes, functions)


def _sign(db: Connection, bug: int, variant: int, causes: Sequence[_Cause]) -> None:
    """Give a variant its first sound cause. Each further one gets a variant with no crash."""
    index = variants.StoredIndex(db)
    for number, (crash, signature) in enumerate(sorted(causes, key=lambda c: not c[1].is_sound)):
        if number == 0:
            variants.sign(db, variant, signature)
            continue
        own = [each.signature for each in index.with_keys(signature.keys) if each.bug == bug]
        is_known = any((e.keys, e.cause) == (signature.keys, signature.cause) for e in own)
        if not is_known and len(own) < MAX_VARIANTS:
            variants.sign(db, variants.create(db, bug, crash, like=variant), signature)


def _may_take_title(db: Connection, seq: int, crash: Crash) -> bool:
    """Whether the title is one of the bug's keys, and either its title already or no other's."""
    query = """
        SELECT 1 FROM bug_keys JOIN bugs ON seq = bug WHERE bug = :bug AND key = :title
            AND (title = key OR NOT EXISTS (SELECT 1 FROM bugs WHERE title = :title AND count > 0))
    """
    return db.execute(query, {"bug": seq, "title": storable(crash.title)}).fetchone() is not None


def _samples(db: Connection, bug: int) -> Iterator[tuple[int, bool, Crash]]:
    """Each variant's first and latest report; all of them, if its cause is not known."""
    rows = db.execute(
        """
        SELECT variant, variant IN (SELECT variant FROM bug_keys WHERE bug = :bug),
            signature IS NULL, json_group_array(crash)
        FROM reports JOIN crashes ON crash = crashes.seq JOIN variants ON variants.seq = variant
        WHERE reports.bug = :bug GROUP BY variant
        """,
        {"bug": bug},
    ).fetchall()
    for variant, has_keys, is_unsigned, listed in rows:
        first, *later = sorted(json.loads(listed))
        for seq in (first, *reversed(later if is_unsigned else later[-1:])):
            if crash := reports.load_as_stored(db, seq):
                yield variant, has_keys, crash
