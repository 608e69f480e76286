"""Which kernel each machine ran, and when: the hours behind a rate of crashes."""

import json
from collections.abc import Iterable, Iterator
from sqlite3 import Connection
from typing import NamedTuple

from oopswatch.store.db.codec import labels_to_text, storable
from oopswatch.store.machines.identity import machine_of
from oopswatch.store.recording import counters
from oopswatch.store.recording.counters import CountedCrash, Environment
from oopswatch.store.records import KernelRun
from oopswatch.store.transactions import writes

MARGIN_S = 120.0
"""A crash this close to a run is within it, since runs are only written down now and then."""

_SAME_MACHINE = """
    SELECT seq FROM environments WHERE machine = :machine AND kernel = :kernel
    UNION SELECT seq FROM environments WHERE source = :source AND kernel = :kernel
        AND (host = :host OR NOT :has_several_hosts)
"""
"""The environments of one machine and kernel. A run may not know the host that its crashes name."""

_WITHIN_RUN = f"""environment IN ({_SAME_MACHINE})
    AND time BETWEEN :started - {MARGIN_S} AND :ended + {MARGIN_S}
"""


class ImportedBoot(NamedTuple):
    """A boot in an old log."""

    id: str
    run: KernelRun
    """It ends where it starts if its length is not known, and may have no kernel."""
    follows_panic: bool
    crashes: list[str]
    """Their ids."""


@writes
def record(db: Connection, runs: Iterable[KernelRun]) -> None:
    """Add the time that is not known yet, so runs may overlap, repeat and come in any order."""
    for run in runs:
        environment = _environment(run)
        values = _values(db, environment) | {"started": run.started, "ended": run.ended}
        if values["has_several_hosts"] and not run.host:
            continue  # Such as a central syslog: it is not one machine's time.
        until = _while_running(db, run, environment.machine)
        for started, ended in list(_unknown_spans(db, values, run.started, until)):
            _add_span(db, environment.row(db), started, ended)
            _mark_timed(db, _WITHIN_RUN, values | {"started": started, "ended": ended})


def record_imported(db: Connection, boot: ImportedBoot) -> None:
    """Add a boot from an old log, or update its length. Its crashes must be stored already."""
    run, listed = boot.run, json.dumps(boot.crashes)
    query = "SELECT max(kernel) FROM crashes WHERE id IN (SELECT value FROM json_each(?))"
    if not (kernel := run.kernel or db.execute(query, (listed,)).fetchone()[0]):
        return
    environment = _environment(run._replace(kernel=kernel))
    seconds = run.ended - run.started or None
    db.execute(
        "INSERT INTO imported_runs VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
        " SET time = excluded.time, seconds = coalesce(excluded.seconds, seconds)",
        (boot.id, environment.row(db), run.ended, seconds, boot.follows_panic),
    )
    if seconds:
        _mark_timed(db, "id IN (SELECT value FROM json_each(:listed))", {"listed": listed})


def covers(db: Connection, environment: Environment, time: float) -> bool:
    """Whether a crash at this time is within a known run."""
    query = f"""
        SELECT 1 FROM kernel_runs WHERE environment IN ({_SAME_MACHINE})
            AND ended >= :time - {MARGIN_S} AND started <= :time + {MARGIN_S}
    """
    return db.execute(query, _values(db, environment) | {"time": time}).fetchone() is not None


def _environment(run: KernelRun) -> Environment:
    return Environment(
        source=storable(run.source),
        host=storable(run.host or ""),
        machine=storable(machine_of(run.machine, run.host, run.source, run.labels.get("edge"))),
        labels=labels_to_text(run.labels),
        kernel=storable(run.kernel),
    )


def _values(db: Connection, environment: Environment) -> dict[str, object]:
    query = """
        SELECT (SELECT min(host) FROM environments WHERE source = :source AND host > '')
            < (SELECT max(host) FROM environments WHERE source = :source)
    """
    values = environment._asdict()
    return values | {"has_several_hosts": bool(db.execute(query, values).fetchone()[0])}


def _while_running(db: Connection, run: KernelRun, machine: str) -> float:
    """Where a run ends if its boot has: a console stays up after a panic, as a saved dump does."""
    row = db.execute(
        "SELECT ended, started + uptime_s FROM boots WHERE machine = ? AND kernel = ?"
        " ORDER BY seq DESC LIMIT 1",
        (machine, storable(run.kernel)),
    ).fetchone()
    if not (row and row["ended"]):
        return run.ended
    # An end that is unknown, or yet to come, is that of a log that was read all at once.
    is_plausible = row[1] is not None and row[1] <= run.ended + MARGIN_S
    return min(run.ended, row[1]) if is_plausible else run.started


def _unknown_spans(
    db: Connection, values: dict[str, object], started: float, ended: float
) -> Iterator[tuple[float, float]]:
    query = f"""
        SELECT started, ended FROM kernel_runs WHERE environment IN ({_SAME_MACHINE})
            AND ended > :started AND started < :ended ORDER BY started
    """
    for known_start, known_end in db.execute(query, values):
        if started < known_start:
            yield started, known_start
        started = max(started, known_end)
    if started < ended:
        yield started, ended


def _add_span(db: Connection, environment: int, started: float, ended: float) -> None:
    extend = "UPDATE kernel_runs SET ended = ? WHERE environment = ? AND ended = ?"
    if not db.execute(extend, (ended, environment, started)).rowcount:
        db.execute("INSERT INTO kernel_runs VALUES (?, ?, ?)", (environment, started, ended))


def _mark_timed(db: Connection, which: str, values: dict[str, object]) -> None:
    """Count the crashes that were stored before their run was."""
    query = f"UPDATE crashes SET timed = TRUE WHERE {which} AND timed = FALSE RETURNING *"
    rows = db.execute(query, values).fetchall()
    for entry in map(CountedCrash.from_row, rows):
        counters.recount(db, entry._replace(timed=False), entry)
