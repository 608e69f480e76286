"""Each bug's running counts: in all, and by console, kernel build and hour."""

from sqlite3 import Connection, Row
from typing import NamedTuple, Self

from oopswatch.kernel import Crash
from oopswatch.store.db.codec import storable

_BREAKDOWNS = {
    "bug_consoles": ("source", "host"),
    "bug_kernels": ("kernel", "build"),
    "bug_hours": ("hour",),
}
"""Each table of counts, and the columns that it counts by."""


class Entry(NamedTuple):
    """What one crash is counted under. Its row in `crashes` has the same columns."""

    bug: int
    time: float
    source: str
    host: str
    kernel: str
    build: str
    panicked: bool

    @classmethod
    def of(cls, crash: Crash, bug: int, time: float) -> Self:
        """The entry that a crash is due."""
        names = (crash.source, crash.host, crash.kernel, crash.build)
        source, host, kernel, build = (storable(name or "") for name in names)
        return cls(bug, time, source, host, kernel, build, crash.panicked)

    @classmethod
    def from_row(cls, row: Row) -> Self:
        """The entry that a stored crash was given."""
        return cls._make(row[name] for name in cls._fields)


def add(db: Connection, entry: Entry) -> int:
    """Count one crash. Returns how many consoles have had its bug."""
    values = _values(entry)
    for table, columns in _BREAKDOWNS.items():
        db.execute(
            f"INSERT INTO {table} (bug, {', '.join(columns)}, count, last_seen)"
            f" VALUES (:bug, :{', :'.join(columns)}, 1, :time)"
            " ON CONFLICT DO UPDATE SET count = count + 1, last_seen = max(last_seen, :time)",
            values,
        )
    consoles: int = db.execute(
        """
        UPDATE bugs SET count = count + 1, panics = panics + :panicked,
            first_seen = iif(count, min(first_seen, :time), :time),
            last_seen = iif(count, max(last_seen, :time), :time)
        WHERE seq = :bug RETURNING consoles
        """,
        values,
    ).fetchone()[0]
    return consoles


def remove(db: Connection, entry: Entry) -> None:
    """Undo `add` for a crash that was revised, once its row in `crashes` has been."""
    values = _values(entry)
    db.execute(
        """
        UPDATE bugs SET count = count - 1, panics = panics - :panicked,
            first_seen = iif(first_seen = :time, coalesce(earliest, :time), first_seen),
            last_seen = iif(last_seen = :time, coalesce(latest, :time), last_seen)
        FROM (SELECT
            (SELECT min(time) FROM crashes WHERE bug = :bug) AS earliest,
            (SELECT max(time) FROM crashes WHERE bug = :bug) AS latest)
        WHERE seq = :bug
        """,
        values,
    )
    for table, columns in _BREAKDOWNS.items():
        match = " AND ".join(f"{column} = :{column}" for column in ("bug", *columns))
        db.execute(f"UPDATE {table} SET count = count - 1 WHERE {match}", values)
        db.execute(f"DELETE FROM {table} WHERE {match} AND count = 0", values)


def _values(entry: Entry) -> dict[str, object]:
    return entry._asdict() | {"hour": int(entry.time // 3600)}
