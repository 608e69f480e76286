"""Putting a crash in its bug, or starting one, and what the bug learns from it."""

import secrets
from sqlite3 import Connection, Row
from typing import NamedTuple

from oopswatch.grouping import MAX_VARIANTS, Match, Signature, find
from oopswatch.kernel import SEVERITIES, Crash
from oopswatch.store.db.codec import storable
from oopswatch.store.queries import bugs
from oopswatch.store.recording import rekeying, variants
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.recording.variants import StoredIndex
from oopswatch.store.records import Batch, Bug

MAX_BUGS = 100_000
"""That are not resolved. No kernel has so many: only made-up titles get here."""

_OVERFLOW = "too many bugs: "
_BUG_ID_BYTES = 5  # Short enough to type. A collision is only drawn again.


class Joined(NamedTuple):
    """The rows that a crash is counted under."""

    bug: int
    variant: int
    before: Bug | None
    """The bug as it was; None if the crash has started it."""
    is_unchanged: bool = False
    """True if `before` is still up to date."""


def join(
    db: Connection, crash: Crash, batch: Batch, parser: ParserSetup, was_in: int | None = None
) -> Joined:
    """Add a crash to the bug that it belongs to, or start a bug with it. Nothing is counted yet.

    A revised crash stays in the variant that it `was_in`, unless another fits it better. Past
    MAX_BUGS, all the unknown crashes of one kind share a bug.
    """
    signature, match = _find(db, crash, batch, parser, was_in)
    if match is None and is_full(db):
        # With no id, it is never renamed after a revision of the crash that started it.
        title = f"{_OVERFLOW}further {crash.kind} crashes"
        crash = Crash(title=title, kind=crash.kind, severity=crash.severity)
        match = find(StoredIndex(db), signature := Signature.of(crash))
    if match:
        return _add(db, match, crash, signature)
    bug = create(db, crash.id or "")
    db.execute("UPDATE bugs SET titled_by = ? WHERE seq = ?", (parser.id, bug))
    return _name_after(db, Joined(bug, variants.create(db, bug, crash), None), crash, signature)


def rejoin(db: Connection, known: Row, crash: Crash, batch: Batch, parser: ParserSetup) -> Joined:
    """`join` for a revised crash: late lines can change its title, and so where it belongs."""
    bug, variant = known["bug"], known["variant"]
    query = "SELECT 1 FROM bugs WHERE seq = ? AND started_by = ? AND count = 1"
    if not db.execute(query, (bug, crash.id)).fetchone():
        return join(db, crash, batch, parser, was_in=variant)
    before = bugs.load(db, bug)
    variants.forget(db, bug, variant)
    signature, match = _find(db, crash, batch, parser)
    if match and match.variant.bug != bug and storable(crash.title) != known["title"]:
        variants.add_keys(db, variant, [known["title"]])  # It has been announced under that.
        return _add(db, match, crash, signature)
    # The bug was announced already, and a new one would be announced again.
    return _name_after(db, Joined(bug, variant, before), crash, signature)


def create(db: Connection, started_by: str = "", merged_into: int | None = None) -> int:
    """The row of a new bug, with no title or counts. `started_by` is its first crash's id."""
    while True:
        row = db.execute(
            "INSERT INTO bugs (id, title, kind, severity, started_by, first_seen, last_seen,"
            " merged_into) VALUES (?, '', '', '', ?, 0, 0, ?) ON CONFLICT DO NOTHING RETURNING seq",
            (secrets.token_hex(_BUG_ID_BYTES), started_by, merged_into),
        ).fetchone()
        if row:
            return int(row["seq"])


def is_full(db: Connection) -> bool:
    """Whether there is no room for another bug."""
    query = """
        SELECT max(seq) - (
            SELECT count(*) FROM bugs WHERE state != 'open' OR merged_into IS NOT NULL)
        FROM bugs
    """
    return (db.execute(query).fetchone()[0] or 0) >= MAX_BUGS


def is_overflow(bug: Bug) -> bool:
    """Whether a bug stands for the crashes that found no room."""
    return bug.keys[0].startswith(_OVERFLOW)


def _find(
    db: Connection, crash: Crash, batch: Batch, parser: ParserSetup, was_in: int | None = None
) -> tuple[Signature, Match | None]:
    """The crash's signature, and the bug that it belongs to."""
    index, signature = StoredIndex(db), Signature.of(crash)
    match = find(index, signature, was_in)
    # A bug from before causes were told apart would take any crash with its title.
    while match and match.variant.signature.is_bare and _rekey(db, match.variant.bug, parser):
        match = find(index, signature, was_in)
    if match or batch.edge or batch.is_imported or batch.read_by == parser.id:
        return signature, match
    # The rules may have changed since it was read, and its repeats would then be titled otherwise.
    again = rekeying.parse_again(crash, parser)
    if again and again.title != crash.title:
        signature = rekeying.signature_of(crash, again)
        return signature, find(index, signature)
    return signature, None


def _rekey(db: Connection, bug: int, parser: ParserSetup) -> bool:
    """Re-key a bug ahead of its turn. Returns False if that was done already."""
    rereadings = rekeying.reread(db, [bug], parser)
    rekeying.apply(db, rereadings, parser)
    return bool(rereadings)


def _add(db: Connection, match: Match, crash: Crash, signature: Signature) -> Joined:
    """Give a bug the severity, keys and cause of a crash that joins it."""
    variant, bug, known = match.variant
    before, writes = bugs.load(db, bug), db.total_changes
    if not match.is_repeat and (match.may_teach or known.title != crash.title):
        variant = _variant_for(db, match, crash, signature)
    elif match.may_teach and (known.is_bare or not known.is_sound):
        variants.sign(db, variant, signature)
    unknown = set(map(storable, signature.keys)).difference(before.keys)
    if match.may_teach and unknown:
        variants.add_keys(db, variant, signature.keys)
    # One that only resembles the bug is too damaged to add anything.
    is_worse = SEVERITIES.index(crash.severity) > SEVERITIES.index(before.severity)
    if is_worse and len(unknown) < len(signature.keys):
        for table, row in (("bugs", bug), ("variants", variant)):
            db.execute(f"UPDATE {table} SET severity = ? WHERE seq = ?", (crash.severity, row))
    if match.may_teach and crash.file and not before.file:
        variants.locate(db, bug, crash)
    joined = Joined(bug, variant, before, is_unchanged=db.total_changes == writes)
    variants.add_functions(db, variant, variants.functions_of(crash))
    return joined


def _variant_for(db: Connection, match: Match, crash: Crash, signature: Signature) -> int:
    """The variant of a crash that brings its bug another title, or another form of its cause."""
    closest, bug, _ = match.variant
    count, titled = db.execute(
        "SELECT count(*), min(iif(title = ?, seq, NULL)) FROM variants WHERE bug = ?",
        (storable(crash.title), bug),
    ).fetchone()
    if count >= MAX_VARIANTS or (titled and not match.may_teach):
        return int(titled or closest)
    variant = variants.create(db, bug, crash, like=closest)
    if match.may_teach:
        variants.sign(db, variant, signature)
    return variant


def _name_after(db: Connection, joined: Joined, crash: Crash, signature: Signature) -> Joined:
    """Make a bug what this crash alone makes it."""
    bug, variant, *_ = joined
    db.execute("UPDATE bugs SET severity = ? WHERE seq = ?", (crash.severity, bug))
    db.execute(
        "UPDATE variants SET title = ?, kind = ?, severity = ?, frames = '' WHERE seq = ?",
        (storable(crash.title), crash.kind, crash.severity, variant),
    )
    variants.sign(db, variant, signature)
    variants.add_functions(db, variant, variants.functions_of(crash))
    variants.describe(db, bug, crash)
    return joined
