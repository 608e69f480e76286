"""The running counts of crashes. No count is derived from `crashes`, whose rows are pruned."""

import hashlib
from functools import cache
from sqlite3 import Connection, Row
from typing import NamedTuple, Self

from oopswatch.kernel import Crash
from oopswatch.store.db.codec import DAY_S, HOUR_S, labels_to_text, storable


class Environment(NamedTuple):
    """A console and the kernel build behind it, as a row of `environments`."""

    source: str
    host: str
    machine: str
    labels: str
    kernel: str
    build: str = ""
    banner: str = ""

    @classmethod
    def of(cls, crash: Crash, machine: str) -> Self:
        """Where a crash happened."""
        return cls(
            source=storable(crash.source or ""),
            host=storable(crash.host or ""),
            machine=machine,
            labels=labels_to_text(crash.labels),
            kernel=storable(crash.kernel or ""),
            build=storable(crash.build or ""),
            banner=digest_of(crash.banner),
        )

    def row(self, db: Connection) -> int:
        """Its row, which is added if need be."""
        columns = f"({', '.join(self._fields)})"
        values = f"({', '.join('?' * len(self))})"
        select = f"SELECT seq FROM environments WHERE {columns} = {values}"
        insert = f"INSERT INTO environments {columns} VALUES {values} RETURNING seq"
        return int((db.execute(select, self).fetchone() or db.execute(insert, self).fetchone())[0])


def digest_of(banner: str | None) -> str:
    """A banner as `environments` keeps it, only to tell builds apart."""
    return hashlib.blake2b(storable(banner).encode(), digest_size=8).hexdigest() if banner else ""


class CountedCrash(NamedTuple):
    """What one crash is counted under. Its row in `crashes` has the same columns."""

    bug: int
    variant: int
    environment: int
    time: float
    source: str
    host: str
    kernel: str
    build: str
    test: str
    panicked: bool
    timed: bool

    @classmethod
    def from_row(cls, row: Row) -> Self:
        """The entry that a stored crash was given."""
        return cls._make(row[name] for name in cls._fields)


class _Table(NamedTuple):
    name: str
    key: tuple[str, ...]
    sums: tuple[str, ...]
    has_times: bool


_SUMS = ("count", "panics", "timed")
_FINEST = _Table("variant_counts", ("variant", "environment", "test"), _SUMS, has_times=True)
_BY_BUG = (
    _Table("bug_consoles", ("bug", "source", "host"), ("count",), has_times=True),
    _Table("bug_kernels", ("bug", "kernel", "build"), ("count", "timed"), has_times=True),
)
_TABLES = (
    _FINEST,
    *_BY_BUG,
    _Table("variant_hours", ("variant", "hour"), ("count",), has_times=False),
    _Table("environment_days", ("day", "environment"), ("count", "timed"), has_times=False),
)


class Reach(NamedTuple):
    """How far a bug has spread, with the latest crash counted."""

    consoles: int
    machines: int


def add(db: Connection, entry: CountedCrash) -> Reach:
    """Count one crash."""
    is_new_machine = not _has_machine(db, entry)
    values = _change(db, entry, count=1, panics=entry.panicked, timed=entry.timed)
    consoles, machines = db.execute(
        """
        UPDATE bugs SET count = count + 1, panics = panics + :panics, timed = timed + :timed,
            machines = machines + :is_new_machine,
            first_seen = iif(count, min(first_seen, :time), :time),
            last_seen = iif(count, max(last_seen, :time), :time)
        WHERE seq = :bug RETURNING consoles, machines
        """,
        values | {"is_new_machine": is_new_machine},
    ).fetchone()
    return Reach(consoles, machines)


def recount(db: Connection, old: CountedCrash, new: CountedCrash) -> None:
    """Count a crash whose row has just changed."""
    if new._replace(panicked=old.panicked, timed=old.timed) != old:
        add(db, new)
        _remove(db, old)
    elif new != old:
        panics, timed = new.panicked - old.panicked, new.timed - old.timed
        db.execute(
            "UPDATE bugs SET panics = panics + :panics, timed = timed + :timed WHERE seq = :bug",
            _change(db, new, count=0, panics=panics, timed=timed),
        )


def rebuild(db: Connection, bug: int) -> None:
    """Sum up a bug's counts again, after it has gained or lost variants."""
    for table in _BY_BUG:
        key = ", ".join(table.key)
        db.execute(f"DELETE FROM {table.name} WHERE bug = ?", (bug,))
        db.execute(
            f"INSERT INTO {table.name} ({key}, {', '.join(table.sums)}, first_seen, last_seen)"
            f" SELECT {key}, {', '.join(f'sum({name})' for name in table.sums)},"
            f" min(first_seen), max(last_seen) FROM counts WHERE bug = ? GROUP BY {key}",
            (bug,),
        )
    db.execute(
        """
        UPDATE bugs SET (count, panics, timed, machines, first_seen, last_seen) = (
            SELECT total(count), total(panics), total(timed), count(DISTINCT machine),
                coalesce(min(first_seen), bugs.first_seen), coalesce(max(last_seen), bugs.last_seen)
            FROM counts WHERE bug = :bug)
        WHERE seq = :bug
        """,
        {"bug": bug},
    )


def clear(db: Connection, bug: int) -> None:
    """Take all of a bug's crashes out of every count.

    The days of crashes that were pruned are no longer known, so `environment_days` keeps those.
    """
    db.execute(
        """
        UPDATE environments SET count = count - gone, timed = timed - gone_timed
        FROM (SELECT environment, sum(count) AS gone, sum(timed) AS gone_timed
            FROM counts WHERE bug = ? GROUP BY environment)
        WHERE seq = environment
        """,
        (bug,),
    )
    db.execute(
        f"""
        UPDATE environment_days SET count = count - gone, timed = timed - gone_timed
        FROM (SELECT CAST(time / {DAY_S} AS INTEGER) AS of_day, environment AS of_environment,
                count(*) AS gone, sum(timed) AS gone_timed
            FROM crashes WHERE bug = ? GROUP BY 1, 2)
        WHERE (day, environment) = (of_day, of_environment)
        """,
        (bug,),
    )
    for table in ("variant_counts", "variant_hours"):
        query = f"DELETE FROM {table} WHERE variant IN (SELECT seq FROM variants WHERE bug = ?)"
        db.execute(query, (bug,))
    rebuild(db, bug)


def _remove(db: Connection, entry: CountedCrash) -> None:
    values = _change(db, entry, count=-1, panics=-entry.panicked, timed=-entry.timed)
    for table in _TABLES:
        row = _matching(table.key)
        db.execute(f"DELETE FROM {table.name} WHERE {row} AND count <= 0", values)
        if table.has_times:
            db.execute(_narrow_times(table.name, row, crashes=row), values)
    db.execute(_narrow_times("bugs", "seq = :bug", crashes="TRUE"), values)
    db.execute(
        "UPDATE bugs SET count = count - 1, panics = panics + :panics, timed = timed + :timed,"
        " machines = machines - :is_machine_gone WHERE seq = :bug",
        values | {"is_machine_gone": not _has_machine(db, entry)},
    )


def _change(db: Connection, entry: CountedCrash, **sums: int) -> dict[str, object]:
    """Add `sums` to the entry's row in every table but `bugs`. Returns the values to bind."""
    steps = {"hour": int(entry.time // HOUR_S), "day": int(entry.time // DAY_S)}
    values: dict[str, object] = entry._asdict() | steps | sums
    for table in _TABLES:
        db.execute(_upsert(table), values)
    db.execute(
        "UPDATE environments SET count = count + :count, timed = timed + :timed"
        " WHERE seq = :environment",
        values,
    )
    return values


def _has_machine(db: Connection, entry: CountedCrash) -> bool:
    """Whether the entry's bug has a crash counted on the entry's machine."""
    query = """
        SELECT 1 FROM variant_counts
        WHERE variant IN (SELECT seq FROM variants WHERE bug = ?) AND environment IN (
            SELECT seq FROM environments
            WHERE machine = (SELECT machine FROM environments WHERE seq = ?))
    """
    return db.execute(query, (entry.bug, entry.environment)).fetchone() is not None


@cache
def _upsert(table: _Table) -> str:
    values = {name: f":{name}" for name in (*table.key, *table.sums)}
    updates = [f"{name} = {name} + :{name}" for name in table.sums]
    if table.has_times:
        values |= {"first_seen": ":time", "last_seen": ":time"}
        updates += ["first_seen = min(first_seen, :time)", "last_seen = max(last_seen, :time)"]
    return (
        f"INSERT INTO {table.name} ({', '.join(values)}) VALUES ({', '.join(values.values())})"
        f" ON CONFLICT DO UPDATE SET {', '.join(updates)}"
    )


def _narrow_times(table: str, row: str, crashes: str) -> str:
    """SQL for a row that has lost its first or last crash: take the time from those that remain."""
    remaining = f"SELECT time FROM crashes WHERE bug = :bug AND {crashes} ORDER BY time"
    return f"""
        UPDATE {table} SET
            first_seen = iif(first_seen = :time, coalesce(({remaining}), :time), first_seen),
            last_seen = iif(last_seen = :time, coalesce(({remaining} DESC), :time), last_seen)
        WHERE {row}
    """


def _matching(columns: tuple[str, ...]) -> str:
    return " AND ".join(f"{name} = :{name}" for name in columns)
