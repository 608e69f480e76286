"""Full crash records, with the raw console lines around them."""

from dataclasses import replace
from sqlite3 import Connection
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import asdict

from oopswatch.kernel import Crash, Excerpt, ExcerptLine, excerpt_of, upgraded, with_excerpt
from oopswatch.store.db.codec import pack, unpack
from oopswatch.store.transactions import reads, writes


class Content(Struct):
    """A report as it is read. One that came from an edge has further keys, which are skipped."""

    crash: Crash
    lines: tuple[ExcerptLine, ...]
    dumps: tuple[str, ...]


def content_of(crash: Crash) -> dict[str, Any]:
    """What is kept of a crash: its record and its excerpt."""
    return {"crash": crash.to_dict(), **to_builtins(excerpt_of(crash))}


def save(db: Connection, seq: int, crash: Crash, now: float, packed: bytes | None = None) -> None:
    """Replace the report of the crash in row `seq`. `packed` is its content, if it came so."""
    content = packed or pack(content_of(crash))
    db.execute(
        "INSERT OR REPLACE INTO reports (crash, bug, time, stored_at, content)"
        " SELECT seq, bug, time, ?, ? FROM crashes WHERE seq = ?",
        (now, content, seq),
    )


@writes
def amend(db: Connection, old: Crash, new: Crash) -> None:
    """Give a crash's report what was looked up for it, unless it was revised meanwhile."""
    row = db.execute("SELECT seq FROM crashes WHERE id = ?", (old.id,)).fetchone()
    if row and load(db, row["seq"]) == old:
        content = pack(content_of(new))
        db.execute("UPDATE reports SET content = ? WHERE crash = ?", (content, row["seq"]))


@reads
def by_id(db: Connection, crash_id: str) -> Crash | None:
    """`load`, by the crash's id."""
    row = db.execute("SELECT seq FROM crashes WHERE id = ?", (crash_id,)).fetchone()
    return load(db, row["seq"]) if row else None


@reads
def latest_ids(db: Connection, limit: int) -> list[str]:
    """The latest crash with a report, of each of the bugs that crashed last."""
    query = """
        SELECT id FROM crashes WHERE seq IN (
            SELECT (SELECT crash FROM reports WHERE bug = bugs.seq ORDER BY time DESC, crash DESC)
            FROM bugs ORDER BY last_seen DESC LIMIT ?)
    """
    return [crash_id for (crash_id,) in db.execute(query, (limit,))]


def load(db: Connection, seq: int) -> Crash | None:
    """The crash in row `seq`, carrying its excerpt; None if its report was pruned."""
    crash = load_as_stored(db, seq)
    return crash and upgraded(crash)


def load_as_stored(db: Connection, seq: int) -> Crash | None:
    """`load`, without the slow step of filling in the values that an earlier release lacked."""
    # The record of an edge or of an older release has no identity, or another one.
    query = "SELECT content, machine FROM reports JOIN crashes ON seq = crash WHERE crash = ?"
    row = db.execute(query, (seq,)).fetchone()
    return replace(_unpacked(row["content"]), machine=row["machine"]) if row else None


def from_packed(packed: bytes) -> Crash:
    """The crash in a report's content, carrying its excerpt."""
    return upgraded(_unpacked(packed))


def _unpacked(packed: bytes) -> Crash:
    content = unpack(packed, Content)
    excerpt = Excerpt(content.lines, content.dumps)
    return with_excerpt(content.crash, excerpt) if excerpt.lines else content.crash


def latest(db: Connection, bug_id: str) -> Crash | None:
    """A bug's most recent crash that still has its report."""
    row = db.execute(
        "SELECT crash FROM reports WHERE bug = (SELECT seq FROM bugs WHERE id = ?)"
        " ORDER BY time DESC, crash DESC LIMIT 1",
        (bug_id,),
    ).fetchone()
    return load(db, row["crash"]) if row else None


def excerpt_record(crash: Crash) -> dict[str, object]:
    """The raw lines around a crash as a JSON object, each with the dump that it was given to."""
    excerpt = excerpt_of(crash)
    return {"dumps": excerpt.dumps, "lines": list(map(asdict, excerpt.lines))}
