"""Finding bugs."""

from dataclasses import asdict, dataclass
from sqlite3 import Connection
from typing import Literal

from oopswatch.store.db.codec import storable
from oopswatch.store.db.paging import Page, Window, fetch
from oopswatch.store.queries import bugs
from oopswatch.store.records import BUG_STATES, Bug, BugState

Order = Literal["last_seen", "first_seen", "count", "consoles"]

_CONDITIONS = {
    "severity": "severity = :severity",
    "kind": "kind = :kind",
    "panicked": "(panics > 0) = :panicked",
    "seen_since": "last_seen >= :seen_since",
    "kernel": "EXISTS (SELECT 1 FROM bug_kernels WHERE bug = seq AND kernel = :kernel)",
    "console": """seq IN (SELECT bug FROM bug_consoles WHERE source = :console
        UNION ALL SELECT bug FROM bug_consoles
            WHERE source > :console || ':' AND source < :console || ';'
        UNION ALL SELECT bug FROM bug_consoles WHERE host = :console AND host != '')""",
}

_HAS_WORD = """(instr(lower(title), {word}) OR instr(id, {word}) = 1
    OR seq IN (SELECT bug FROM bug_keys WHERE instr(lower(key), {word})))
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """What a bug must be. None is anything."""

    text: str = ""
    """Words, each of which is in its title or a key, or starts its id."""
    severity: str | None = None
    kind: str | None = None
    panicked: bool | None = None
    seen_since: float | None = None
    kernel: str | None = None
    console: str | None = None
    """The name of a console, of a host, or of an edge, whose consoles are `EDGE:NAME`."""


def find(
    db: Connection, wanted: Filter, state: BugState | None, order: Order, window: Window
) -> Page[Bug]:
    """The bugs that match, the highest in `order` first."""
    where, values = _where(wanted)
    in_state = f"{bugs.STATE} = :state" if state else "TRUE"
    select = f"SELECT seq, {order} FROM bugs WHERE {where} AND {in_state}"
    values["state"] = state
    return fetch(db, select, values, (order, "seq"), window, lambda row: bugs.load(db, row["seq"]))


def count_by_state(db: Connection, wanted: Filter) -> dict[BugState, int]:
    """How many bugs match in each state."""
    where, values = _where(wanted)
    rows = db.execute(f"SELECT {bugs.STATE}, count(*) FROM bugs WHERE {where} GROUP BY 1", values)
    return dict.fromkeys(BUG_STATES, 0) | dict(rows)


def kinds(db: Connection) -> list[str]:
    """The kinds of which there are bugs."""
    rows = db.execute("SELECT DISTINCT kind FROM bugs WHERE count > 0 ORDER BY kind")
    return [kind for (kind,) in rows]


def by_id(db: Connection, bug_id: str) -> Bug | None:
    """The bug with this whole id."""
    seq = bugs.seq_of(db, bug_id)
    return None if seq is None else bugs.load(db, seq)


def by_crash_id(db: Connection, crash_id: str) -> bugs.Match | None:
    """The crash with this whole id, and its bug."""
    matches = bugs.look_up(db, crash_id, 1)
    return next((each for each in matches if each.id == crash_id != each.bug.id), None)


def _where(wanted: Filter) -> tuple[str, dict[str, object]]:
    values: dict[str, object] = {
        name: storable(value) if isinstance(value, str) else value
        for name, value in asdict(wanted).items()
    }
    conditions = [sql for name, sql in _CONDITIONS.items() if values[name] is not None]
    for number, word in enumerate(storable(wanted.text).split()):
        values[f"word_{number}"] = word
        conditions.append(_HAS_WORD.format(word=f"lower(:word_{number})"))
    return " AND ".join(["count > 0", *conditions]), values
