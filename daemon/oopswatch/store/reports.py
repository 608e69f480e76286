"""Full crash records, with the raw console lines around them."""

from sqlite3 import Connection

from oopswatch.kernel import Crash, Excerpt, ExcerptLine, excerpt_of, with_excerpt
from oopswatch.store.codec import pack, unpack


def save(db: Connection, seq: int, crash: Crash, now: float) -> None:
    """Replace the report of the crash in row `seq`."""
    excerpt = excerpt_of(crash)
    content = pack({"crash": crash.to_dict(), "lines": excerpt.lines, "dumps": excerpt.dumps})
    db.execute(
        "INSERT OR REPLACE INTO reports (crash, stored_at, content) VALUES (?, ?, ?)",
        (seq, now, content),
    )


def load(db: Connection, seq: int) -> Crash | None:
    """The crash in row `seq`, carrying its excerpt; None if its report was pruned."""
    row = db.execute("SELECT content FROM reports WHERE crash = ?", (seq,)).fetchone()
    if row is None:
        return None
    content = unpack(row["content"])
    crash = Crash.from_dict(content["crash"])
    excerpt = Excerpt(tuple(map(ExcerptLine._make, content["lines"])), tuple(content["dumps"]))
    return with_excerpt(crash, excerpt) if excerpt.lines else crash


def latest(db: Connection, bug_id: str) -> Crash | None:
    """A bug's most recent crash that still has its report."""
    row = db.execute(
        """
        SELECT seq FROM crashes JOIN reports ON crash = seq
        WHERE bug = (SELECT seq FROM bugs WHERE id = ?) ORDER BY time DESC, seq DESC LIMIT 1
        """,
        (bug_id,),
    ).fetchone()
    return load(db, row["seq"]) if row else None
