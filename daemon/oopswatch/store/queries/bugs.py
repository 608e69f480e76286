"""Reading bugs. Nothing here costs more as a bug's crashes pile up."""

import json
from sqlite3 import Connection, Row
from typing import NamedTuple

from oopswatch.kernel import Crash
from oopswatch.store.db.codec import storable, to_rfc3339
from oopswatch.store.queries import reports
from oopswatch.store.records import BUG_STATES, Bug, BugState, Mute

MAX_KERNELS = 20
"""Named in a bug's record. A test farm can see one bug on thousands; all are counted."""

_IN_FORCE = "coalesce(until > (julianday() - 2440587.5) * 86400, TRUE)"  # Unix time, in SQL.

STATE = f"""iif(
    bugs.seq IN (SELECT bug FROM mutes WHERE labels = '{{}}' AND {_IN_FORCE}), 'muted', bugs.state)
"""
"""SQL for a bug's state. It is not a column, so that a mute ends even with no daemon running."""

_SELECT = f"""
    SELECT *,
        (SELECT page_url FROM store) || '/bugs/' || id AS url,
        (SELECT json_group_array(json_array(json(labels), until)) FROM mutes
            WHERE bug = seq AND {_IN_FORCE}) AS mutes,
        (SELECT json_group_array(key) FROM bug_keys WHERE bug = seq) AS keys,
        (SELECT json_group_array(kernel) FROM (
            SELECT kernel FROM bug_kernels WHERE bug = seq AND kernel != ''
            GROUP BY kernel ORDER BY max(last_seen) DESC LIMIT {MAX_KERNELS})) AS kernels
    FROM bugs
"""


class Match(NamedTuple):
    """What an id stands for."""

    id: str
    bug: Bug
    crash: Crash | None
    """The crash with that id, or the bug's latest; None if the report was pruned."""


def set_page_url(db: Connection, url: str) -> None:
    """Record where people open the page, which bugs link to."""
    db.execute("UPDATE store SET page_url = ?", (url.rstrip("/"),))


def page_url(db: Connection) -> str | None:
    """The address of the list of bugs."""
    url: str | None = db.execute("SELECT page_url || '/' FROM store").fetchone()[0]
    return url


def seq_of(db: Connection, bug_id: str) -> int | None:
    """The row of the bug with this id."""
    row = db.execute("SELECT seq FROM bugs WHERE id = ?", (storable(bug_id),)).fetchone()
    return row["seq"] if row else None


def load(db: Connection, seq: int) -> Bug:
    """The bug in row `seq`."""
    return _bug(db.execute(f"{_SELECT} WHERE seq = ?", (seq,)).fetchone())


def recent(db: Connection, limit: int | None = None) -> list[Bug]:
    """Bugs, the last seen first. One whose only crash was revised into another is left out."""
    rows = db.execute(
        f"""
        {_SELECT} WHERE seq IN (
            SELECT seq FROM bugs WHERE count > 0 ORDER BY last_seen DESC, seq DESC LIMIT ?)
        ORDER BY last_seen DESC, seq DESC
        """,
        (-1 if limit is None else limit,),
    )
    return [_bug(row) for row in rows]


def count_by_state(db: Connection) -> dict[BugState, int]:
    """How many bugs are in each state."""
    rows = db.execute(f"SELECT {STATE}, count(*) FROM bugs WHERE count > 0 GROUP BY 1")
    return dict.fromkeys(BUG_STATES, 0) | dict(rows)


def look_up(db: Connection, prefix: str, limit: int) -> list[Match]:
    """The bugs and crashes whose id starts with `prefix`; for a bug's whole id, that bug alone."""
    rows = db.execute(
        """
        SELECT id, seq AS bug, NULL AS crash FROM bugs WHERE id BETWEEN :low AND :high
        UNION ALL SELECT id, bug, seq FROM crashes WHERE id BETWEEN :low AND :high
        LIMIT :limit
        """,
        {"low": storable(prefix), "high": storable(prefix) + "\U0010ffff", "limit": limit},
    ).fetchall()
    return [_match(db, row) for row in [row for row in rows if row["id"] == prefix] or rows]


def _match(db: Connection, row: Row) -> Match:
    crash = reports.load(db, row["crash"]) if row["crash"] else reports.latest(db, row["id"])
    return Match(row["id"], load(db, row["bug"]), crash)


def _bug(row: Row) -> Bug:
    title = row["title"]
    mutes = tuple(
        Mute(labels, until and to_rfc3339(until)) for labels, until in json.loads(row["mutes"])
    )
    return Bug(
        id=row["id"],
        title=title,
        kind=row["kind"],
        severity=row["severity"],
        keys=(title, *sorted(key for key in json.loads(row["keys"]) if key != title)),
        state="muted" if any(not mute.labels for mute in mutes) else row["state"],
        count=row["count"],
        first_seen=to_rfc3339(row["first_seen"]),
        last_seen=to_rfc3339(row["last_seen"]),
        consoles=row["consoles"],
        kernels=tuple(json.loads(row["kernels"])),
        panicked=row["panics"] > 0,
        url=row["url"],
        mutes=mutes,
    )
