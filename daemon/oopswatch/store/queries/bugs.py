"""Reading bugs. Nothing here costs more as a bug's crashes pile up."""

import json
from collections.abc import Sequence
from sqlite3 import Connection, Row
from typing import NamedTuple

from oopswatch.kernel import Crash
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.db.codec import storable
from oopswatch.store.errors import InvalidChange, UnknownId
from oopswatch.store.queries import reports
from oopswatch.store.records import BUG_STATES, Bug, BugState, MuteTerms
from oopswatch.store.transactions import reads, writes

MAX_KERNELS = 20
"""Named in a bug's record. A test farm can see one bug on thousands; all are counted."""

_CANDIDATES_NAMED = 5

_IN_FORCE = "coalesce(until > (julianday() - 2440587.5) * 86400, TRUE)"  # Unix time, in SQL.

STATE = f"""iif(
    bugs.state = 'open' AND bugs.seq IN (
        SELECT bug FROM mutes WHERE labels = '{{}}' AND {_IN_FORCE}),
    'muted', bugs.state)
"""
"""SQL for a bug's state. It is not a column, so that a mute ends even with no daemon running."""

WITH_MERGED = """
    WITH RECURSIVE merged(member) AS (
        SELECT :bug UNION SELECT seq FROM bugs JOIN merged ON merged_into = member)
    SELECT member FROM merged
"""
"""SQL for the row `:bug`, and those of all the bugs that were merged into it."""

_SELECT = f"""
    SELECT *,
        (SELECT page_url FROM store) || '/bugs/' || id AS url,
        (SELECT json_group_array(json_array(json(labels), until)) FROM mutes
            WHERE bug = seq AND {_IN_FORCE}) AS mutes,
        (SELECT json_group_array(DISTINCT key) FROM bug_keys WHERE bug = seq) AS keys,
        (SELECT json_group_array(kernel) FROM (
            SELECT kernel FROM bug_kernels WHERE bug = seq AND kernel != ''
            GROUP BY kernel ORDER BY max(last_seen) DESC LIMIT {MAX_KERNELS})) AS kernels
    FROM bugs
"""


class Place(NamedTuple):
    """A whole id, the row of its bug and, if it is a crash's, the row of that."""

    id: str
    bug: int
    crash: int | None


class Match(NamedTuple):
    """What an id stands for."""

    id: str
    bug: Bug
    crash: Crash | None
    """The crash with that id, or the bug's latest; None if the report was pruned."""
    is_crash: bool


@writes
def set_page_url(db: Connection, url: str) -> None:
    """Record where people open the page, which bugs link to."""
    db.execute("UPDATE store SET page_url = ?", (url.rstrip("/"),))


@reads
def page_url(db: Connection) -> str | None:
    """The address of the list of bugs."""
    url: str | None = db.execute("SELECT page_url || '/' FROM store").fetchone()[0]
    return url


def seq_of(db: Connection, bug_id: str) -> int | None:
    """The row of the bug with this id, or of the bug that it was merged into."""
    select = "SELECT seq, merged_into, state FROM bugs"
    row = db.execute(f"{select} WHERE id = ?", (storable(bug_id),)).fetchone()
    while row and row["merged_into"]:
        row = db.execute(f"{select} WHERE seq = ?", (row["merged_into"],)).fetchone()
    return row["seq"] if row and row["state"] != "deleted" else None


def seqs_of(db: Connection, ids: Sequence[str]) -> list[int]:
    """The rows of the bugs that a person named as `look_up` takes them, each once."""
    if not ids:
        raise UnknownId("no bug was chosen")
    return list(dict.fromkeys(find_id(db, each).bug for each in ids))


def only_one(ids: Sequence[str]) -> str:
    """The id for a decision that cannot be made about several bugs."""
    if len(ids) != 1:
        raise InvalidChange("this can be done to only one bug at a time")
    return ids[0]


def is_deleted(db: Connection, seq: int) -> bool:
    """Whether the row is only what remains of a deleted bug."""
    query = "SELECT 1 FROM bugs WHERE seq = ? AND state = 'deleted'"
    return db.execute(query, (seq,)).fetchone() is not None


def load(db: Connection, seq: int) -> Bug:
    """The bug in row `seq`."""
    return _bug(db.execute(f"{_SELECT} WHERE seq = ?", (seq,)).fetchone())


def count_by_state(db: Connection) -> dict[BugState, int]:
    """How many bugs are in each state."""
    rows = db.execute(f"SELECT {STATE}, count(*) FROM bugs WHERE count > 0 GROUP BY 1")
    return dict.fromkeys(BUG_STATES, 0) | dict(rows)


def find_id(db: Connection, prefix: str) -> Place:
    """The one bug or crash whose id starts so. A merged bug's id leads to where it went."""
    low = storable(prefix.lower())
    rows = db.execute(
        """
        SELECT id, id AS bug_id, seq AS bug, NULL AS crash FROM bugs
            WHERE id BETWEEN :low AND :high AND state != 'deleted'
        UNION ALL
        SELECT crashes.id, bugs.id, bug, crashes.seq FROM crashes JOIN bugs ON bugs.seq = bug
            WHERE crashes.id BETWEEN :low AND :high AND state != 'deleted'
        LIMIT :limit
        """,
        {"low": low, "high": f"{low}\U0010ffff", "limit": _CANDIDATES_NAMED},
    ).fetchall()
    if not (low and rows):
        raise UnknownId(f"no bug or crash has the id {prefix!r}")
    row, *others = [row for row in rows if row["id"] == low] or rows
    if others:
        ids = ", ".join(each["id"] for each in (row, *others))
        raise UnknownId(f"several ids start with {prefix}: {ids}")
    return Place(row["id"], seq_of(db, row["bug_id"]) or row["bug"], row["crash"])


@reads
def get(db: Connection, prefix: str) -> Bug:
    """The bug whose id, or that of one of its crashes, starts so."""
    return load(db, find_id(db, prefix).bug)


@reads
def look_up(db: Connection, prefix: str) -> Match:
    """The bug or crash whose id starts so, in full."""
    place = find_id(db, prefix)
    bug = load(db, place.bug)
    crash = reports.load(db, place.crash) if place.crash else reports.latest(db, bug.id)
    return Match(place.id, bug, crash, bool(place.crash))


def _bug(row: Row) -> Bug:
    title = row["title"]
    mutes = tuple(
        MuteTerms(labels, until and to_rfc3339(until)) for labels, until in json.loads(row["mutes"])
    )
    is_muted = row["state"] == "open" and any(not mute.labels for mute in mutes)
    return Bug(
        id=row["id"],
        title=row["custom_title"] or title,
        kind=row["kind"],
        severity=row["severity"],
        keys=(title, *sorted(key for key in json.loads(row["keys"]) if key != title)),
        state="muted" if is_muted else row["state"],
        count=row["count"],
        first_seen=to_rfc3339(row["first_seen"]),
        last_seen=to_rfc3339(row["last_seen"]),
        consoles=row["consoles"],
        kernels=tuple(json.loads(row["kernels"])),
        panicked=row["panics"] > 0,
        url=row["url"],
        mutes=mutes,
        machines=row["machines"],
        file=row["file"],
        subsystem=row["subsystem"],
        hardware_fault=bool(row["hardware_fault"]),
        note=row["note"],
        link=row["link"],
        fixed_in=row["fixed_in"],
        fixed_releases=tuple((row["fixed_releases"] or "").split()),
        distinction=row["distinction"],
        suspect=row["suspect"],
    )
