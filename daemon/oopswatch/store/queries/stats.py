"""Rates of crashes: is the new kernel worse, and is it one machine?

A rate is timed crashes over machine-hours, and its interval takes crashes to be independent
(Poisson). A crash outside every known kernel run is counted, but is part of no rate.
"""

import math
from functools import cmp_to_key
from sqlite3 import Connection, Row
from statistics import NormalDist
from typing import Literal, NamedTuple

from oopswatch.grouping.releases import is_older
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.db.codec import DAY_S, HOUR_S
from oopswatch.store.errors import InvalidChange, UnknownId
from oopswatch.store.queries import breakdowns, filters
from oopswatch.store.queries.breakdowns import Period
from oopswatch.store.queries.filters import ANY, Filter

DIMENSIONS = ("kernel", "machine", "subsystem")
"""What crashes can be counted by, besides labels."""

PER_HOURS = 1000
CONFIDENCE = 0.95

MIN_OWN_BUGS = 4
"""Bugs that no other machine has had, before a machine is suspected."""

OWN_BUGS_RATIO = 4
"""How many times the other machines' average it must have, since a fuzzer finds rare bugs too."""

_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)

_MACHINE_OF_RUN = """iif(machine != source, machine, coalesce(
    (SELECT machine FROM environments AS crashed
        WHERE crashed.source = environments.source AND count > 0 ORDER BY count DESC),
    machine))
"""
"""A run that knows only its console belongs to the machine that the console's crashes name."""

Verdict = Literal["worse", "better", "no clear difference", "unknown"]


class Rate(NamedTuple):
    """The crashes of one kernel, machine, subsystem or value of a label."""

    name: str | None
    """None for the crashes where that is not known."""
    crashes: int
    machines: int
    machine_hours: float | None
    """None if they are not known, and so is the rate."""
    timed_crashes: int
    """Those within these hours."""
    rate: float | None
    """Crashes per 1,000 machine-hours."""
    rate_low: float | None
    rate_high: float | None


class BugChange(NamedTuple):
    """A bug that differs between two kernels."""

    change: Literal["only_new", "worse", "better", "only_old"]
    bug: str
    title: str
    old: int
    new: int
    old_rate: float | None
    new_rate: float | None


class Comparison(NamedTuple):
    """Two kernel releases side by side."""

    old: Rate
    new: Rate
    verdict: Verdict
    """On the new one."""
    bugs: list[BugChange]


class Suspect(NamedTuple):
    """A machine that is likely to have bad hardware."""

    machine: str
    crashes: int
    bugs: int
    own_bugs: int
    """Unresolved ones that no other machine has had."""
    last_seen: str
    reason: str


def rates(db: Connection, by: str, within: Filter = ANY) -> list[Rate]:
    """Crashes by `kernel`, `machine`, `subsystem` or a label's name, the highest rate first.

    A label that has one of those three names is written `label:NAME`.
    The filter's console, kernel and labels apply, and its `seen_since` from the start of that day.
    """
    if by == "subsystem":
        found = _by_subsystem(db, within)
    elif by in ("kernel", "machine"):
        found = _by_environment(db, by, within)
    elif (label := by.removeprefix("label:")) in (labels := label_names(db)):
        value = "(SELECT value FROM json_each(labels) WHERE key = :label)"
        found = _by_environment(db, value, within, label)
    else:
        choices = ", ".join(dict.fromkeys([*DIMENSIONS, *labels]))
        raise InvalidChange(f"no console has a label {label!r}; count by one of: {choices}")
    return sorted(found, key=lambda each: (-(each.rate or 0), -each.crashes, each.name or ""))


def compare(db: Connection, old: str, new: str) -> Comparison:
    """The two releases' rates, and the bugs that are on only one or clearly differ in rate."""
    if old == new:
        raise InvalidChange("comparing takes two different kernels")
    before, after = _of_kernel(db, old), _of_kernel(db, new)
    rows = db.execute(
        """
        SELECT id, coalesce(custom_title, title) AS title, sums.* FROM bugs JOIN (
            SELECT bug, sum(count * (kernel = :old)) AS old, sum(count * (kernel = :new)) AS new,
                sum(timed * (kernel = :old)) AS old_timed, sum(timed * (kernel = :new)) AS new_timed
            FROM bug_kernels WHERE kernel IN (:old, :new) GROUP BY bug) AS sums ON bug = seq
        """,
        {"old": before.name, "new": after.name},
    )
    hours = before.machine_hours, after.machine_hours
    changed = [change for row in rows if (change := _bug_change(row, *hours))]
    order = ("only_new", "worse", "better", "only_old")
    changed.sort(key=lambda each: (order.index(each.change), -each.new, -each.old))
    verdict = _verdict(before.timed_crashes, after.timed_crashes, *hours)
    return Comparison(before, after, verdict, changed)


def suspect_machines(db: Connection) -> list[Suspect]:
    """Machines that reported a hardware fault, or that have many bugs of their own.

    Bad memory crashes a kernel anywhere, so it shows as unrelated bugs that nobody else has.
    """
    own_bugs = dict(
        db.execute(
            "SELECT (SELECT machine FROM counts WHERE bug = bugs.seq), count(*) FROM bugs"
            " WHERE machines = 1 AND state = 'open' AND severity != 'notice' GROUP BY 1"
        )
    )
    reasons = dict(
        db.execute(
            """
            SELECT machine, 'reported a hardware fault: ' || min(title) FROM counts WHERE bug IN (
                SELECT seq FROM bugs
                WHERE hardware_fault AND state = 'open' AND severity != 'notice')
            GROUP BY machine
            """
        )
    )
    query = f"SELECT count(DISTINCT iif(count, machine, {_MACHINE_OF_RUN})) FROM environments"
    others, total = db.execute(query).fetchone()[0] - 1, sum(own_bugs.values())
    for machine, own in own_bugs.items():
        if others and own >= max(MIN_OWN_BUGS, OWN_BUGS_RATIO * (total - own) / others):
            reasons.setdefault(machine, f"has {own:,} bugs that no other machine has had")
    suspects = []
    for machine, reason in reasons.items():
        crashes, bugs, last_seen = db.execute(
            "SELECT sum(count), count(DISTINCT bug), max(last_seen) FROM counts WHERE machine = ?",
            (machine,),
        ).fetchone()
        own = own_bugs.get(machine, 0)
        suspects.append(Suspect(machine, crashes, bugs, own, to_rfc3339(last_seen), reason))
    return sorted(suspects, key=lambda each: (-each.own_bugs, each.machine))


def activity(db: Connection, now: float) -> list[Period]:
    """All crashes on each of the last 30 days (UTC), the oldest first."""
    days = breakdowns.step_numbers(breakdowns.SPANS["days"], now)
    query = "SELECT day, sum(count) FROM environment_days WHERE day >= ? GROUP BY day"
    found = dict(db.execute(query, (days.start,)))
    return [Period(to_rfc3339(day * DAY_S), found.get(day, 0)) for day in days]


def kernels(db: Connection) -> list[str]:
    """The releases that `compare` can take, the newest first."""
    rows = db.execute(
        """
        SELECT DISTINCT kernel FROM environments WHERE kernel != '' AND (count > 0 OR seq IN (
            SELECT environment FROM kernel_runs UNION SELECT environment FROM imported_runs))
        ORDER BY kernel DESC
        """
    )
    return sorted((name for (name,) in rows), key=cmp_to_key(_newer_first))


def _newer_first(release: str, other: str) -> int:
    return is_older(release, other) - is_older(other, release)


def label_names(db: Connection) -> list[str]:
    """The labels by which `rates` can count."""
    query = "SELECT DISTINCT key FROM (SELECT DISTINCT labels FROM environments), json_each(labels)"
    return sorted(name for (name,) in db.execute(query))


def _by_environment(db: Connection, name: str, within: Filter, label: str = "") -> list[Rate]:
    """Rates by `name`, which is SQL for a column of `environments`."""
    where, values = filters.on_environments(within)
    if within.seen_since is None:
        since, crashes = -math.inf, "SELECT seq AS environment, count, timed FROM environments"
    else:
        since = within.seen_since // DAY_S * DAY_S
        crashes = f"""
            SELECT environment, sum(count) AS count, sum(timed) AS timed FROM environment_days
            WHERE day >= :since / {DAY_S} GROUP BY environment
        """
    rows = db.execute(
        f"""
        SELECT nullif({name}, ''), sum(count), count(DISTINCT machine), sum(seconds), sum(timed)
        FROM (
            SELECT kernel, labels, machine, crashes.count, crashes.timed, NULL AS seconds
            FROM ({crashes}) AS crashes CROSS JOIN environments ON seq = environment
            WHERE crashes.count > 0 AND {where}
            UNION ALL
            SELECT kernel, labels, {_MACHINE_OF_RUN}, 0, 0, seconds FROM (
                SELECT environment, sum(seconds) AS seconds FROM (
                    SELECT environment, ended - max(started, :since) AS seconds FROM kernel_runs
                    WHERE ended > :since
                    UNION ALL SELECT environment, seconds FROM imported_runs WHERE time >= :since)
                GROUP BY environment)
            CROSS JOIN environments ON seq = environment WHERE {where})
        GROUP BY 1
        """,
        values | {"since": since, "label": label},
    )
    return [_rate(*row) for row in rows]


def _by_subsystem(db: Connection, within: Filter) -> list[Rate]:
    """Every machine runs every subsystem, so all share the same machines and hours."""
    if within.seen_since is not None:
        raise InvalidChange("crashes are counted by subsystem only for all time")
    where, values = filters.on_counts(db, within, indexed=True)
    if not within.selects_crashes:
        counted = "SELECT seq AS bug, count, timed FROM bugs WHERE count > 0"
    elif within == Filter(kernel=within.kernel):
        counted = "SELECT bug, count, timed FROM bug_kernels WHERE kernel = :kernel"
    else:
        counted = f"SELECT bug, count, timed FROM counts WHERE {where}"
    rows = db.execute(
        f"SELECT subsystem, sum(counted.count), sum(counted.timed) FROM ({counted}) AS counted"
        " CROSS JOIN bugs ON seq = bug GROUP BY subsystem",
        values,
    )
    return [
        _rate(name, crashes, fleet.machines, (fleet.machine_hours or 0) * HOUR_S, timed)
        for fleet in _by_environment(db, "NULL", within)
        for name, crashes, timed in rows
    ]


def _of_kernel(db: Connection, release: str) -> Rate:
    if release and (found := _by_environment(db, "kernel", Filter(kernel=release))):
        return found[0]
    raise UnknownId(f"no console is known to have run the kernel {release!r}")


def _rate(name: str | None, crashes: int, machines: int, seconds: float | None, timed: int) -> Rate:
    if not seconds:
        return Rate(name, crashes, machines, None, 0, None, None, None)
    hours = seconds / HOUR_S
    rate, low, high = (_per_hours(count, hours) for count in (timed, *_interval(timed)))
    return Rate(name, crashes, machines, _rounded(hours), timed, rate, low, high)


def _interval(count: int) -> tuple[float, float]:
    """The confidence interval of a Poisson count, by Byar's approximation."""

    def bound(events: int, z: float) -> float:
        return events * (1 - 1 / (9 * events) + z / (3 * math.sqrt(events))) ** 3

    return bound(count, -_Z) if count else 0.0, bound(count + 1, _Z)


def _verdict(old: int, new: int, old_hours: float | None, new_hours: float | None) -> Verdict:
    """Whether the new kernel has more or fewer than its share of the crashes, beyond chance."""
    if not (old_hours and new_hours):
        return "unknown"
    share = new_hours / (old_hours + new_hours)
    excess = new - (old + new) * share
    # The score test of a binomial share; the half is the correction for continuity.
    if abs(excess) - 0.5 <= _Z * math.sqrt((old + new) * share * (1 - share)):
        return "no clear difference"
    return "worse" if excess > 0 else "better"


def _bug_change(row: Row, old_hours: float | None, new_hours: float | None) -> BugChange | None:
    change: Verdict | Literal["only_new", "only_old"]
    if row["old"] and row["new"]:
        change = _verdict(row["old_timed"], row["new_timed"], old_hours, new_hours)
    else:
        change = "only_new" if row["new"] else "only_old"
    if change in ("no clear difference", "unknown"):
        return None
    both = (
        None if row[side] and not row[f"{side}_timed"] else _per_hours(row[f"{side}_timed"], hours)
        for side, hours in (("old", old_hours), ("new", new_hours))
    )
    return BugChange(change, row["id"], row["title"], row["old"], row["new"], *both)


def _per_hours(count: float, hours: float | None) -> float | None:
    return _rounded(count * PER_HOURS / hours) if hours else None


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
