"""Rates of crashes: by kernel, machine, subsystem or label, and whether a new kernel is worse.

A rate is timed crashes over machine-hours. A crash outside every known kernel run is counted, but
is part of no rate.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cmp_to_key
from sqlite3 import Connection
from typing import Literal

from msgspec import Struct

from oopswatch.grouping.releases import is_older
from oopswatch.runtime.clock import to_rfc3339
from oopswatch.store.db.codec import DAY_S, HOUR_S
from oopswatch.store.errors import InvalidChange, UnknownId
from oopswatch.store.queries import breakdowns, filters, poisson
from oopswatch.store.queries.breakdowns import Period
from oopswatch.store.queries.filters import ANY, Filter
from oopswatch.store.queries.poisson import Verdict
from oopswatch.store.transactions import reads
from oopswatch.text import counted

DIMENSIONS = ("kernel", "machine", "subsystem")
"""What crashes can be counted by, besides labels."""

PER_HOURS = 1000

_ALIKE_BOOTS, _UNLIKE_BOOTS = 1.25, 2
"""Ratios of two kernels' boot lengths: past the first no kernel is better per boot, and past the
second crashes are not counted per boot at all."""

MACHINE_OF_RUN = """iif(machine != source, machine, coalesce(
    (SELECT machine FROM environments AS crashed
        WHERE crashed.source = environments.source AND count > 0 ORDER BY count DESC),
    machine))
"""
"""A run that knows only its console belongs to the machine that the console's crashes name."""

_IS_OUTSIDE_BOOTS = """kernel || ' ' || source NOT IN (
    SELECT kernel || ' ' || source FROM environments
    WHERE seq IN (SELECT environment FROM imported_runs))
"""
"""Whether an environment's crashes came live, or from a log with no boot of their kernel."""

Measure = Literal["hours", "boots"]


class Rate(Struct, frozen=True):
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
    """Crashes per 1,000 machine-hours. None too if most crashes lie outside those hours."""
    rate_low: float | None
    rate_high: float | None
    boots: int = 0
    """In imported logs. The restart after a panic goes on with the same boot."""
    untimed_boots: int = 0
    """Those whose length is not known."""
    crashes_per_boot: float | None = None
    """None unless every crash is from a log whose boots are counted."""


class BugChange(Struct, frozen=True):
    """A bug that differs between two kernels."""

    change: Literal["only_new", "worse", "better", "only_old"]
    bug: str
    title: str
    old: int
    new: int
    old_rate: float | None
    new_rate: float | None


class Comparison(Struct, frozen=True):
    """Two kernel releases side by side."""

    old: Rate
    new: Rate
    verdict: Verdict
    """On the new one."""
    bugs: list[BugChange]
    measure: Measure | None
    """What the crashes were counted per. None if neither is known for both."""
    basis: str
    """The same in a sentence, with the reason."""


@reads
def rates(db: Connection, by: str, within: Filter = ANY) -> list[Rate]:
    """Crashes by `kernel`, `machine`, `subsystem` or a label's name, the highest rate first.

    A label that has one of those three names is written `label:NAME`.
    The filter's console, kernel and labels apply, and its `seen_since`.
    """
    if by == "subsystem":
        found = _by_subsystem(db, within)
    elif by in ("kernel", "machine"):
        found = _by_environment(db, by, within)
    elif (label := by.removeprefix("label:")) in _label_names(db):
        value = "(SELECT value FROM json_each(labels) WHERE key = :label)"
        found = _by_environment(db, value, within, label)
    else:
        choices = ", ".join(dimensions(db))
        raise InvalidChange(f"no console has a label {label!r}; count by one of: {choices}")
    return sorted(found, key=lambda each: (-(each.rate or 0), -each.crashes, each.name or ""))


@reads
def compare(db: Connection, old: str, new: str, within: Filter = ANY) -> Comparison:
    """The two releases' rates, and the bugs that are on only one or clearly differ in rate."""
    if old == new:
        raise InvalidChange("comparing takes two different kernels")
    within = Filter(console=within.console, labels=within.labels)
    both = before, after = _of_kernel(db, old, within), _of_kernel(db, new, within)
    lengths = [_mean_boot_s(db, replace(within, kernel=each.name)) for each in both]
    measure, is_partial, basis = _measure(both, lengths)
    where, values = filters.on_counts(db, within)
    rows = db.execute(
        f"""
        SELECT id, coalesce(custom_title, title || coalesce(', ' || distinction, '')), sums.*
        FROM bugs JOIN (
            SELECT sum(count * (kernel = :old)), sum(count * (kernel = :new)),
                sum(timed * (kernel = :old)), sum(timed * (kernel = :new)), bug
            FROM {"bug_kernels" if within == ANY else "counts"}
            WHERE kernel IN (:old, :new) AND {where} GROUP BY bug) AS sums ON bug = seq
        """,
        values | {"old": before.name, "new": after.name},
    )

    def judge(old: int, new: int, new_timed: int) -> Verdict:
        if measure == "boots":
            verdict = poisson.verdict(old, new, before.boots, after.boots)
            # Fewer crashes in a boot say nothing if the boots that can be timed were shorter.
            is_shorter = lengths[1] * _ALIKE_BOOTS < lengths[0]
            return "unknown" if verdict == "better" and is_shorter else verdict
        if not (measure and before.machine_hours and after.machine_hours):
            return "unknown"
        # Crashes outside the hours count against the old kernel only, so "worse" is certain.
        verdict = poisson.verdict(old, new_timed, before.machine_hours, after.machine_hours)
        return "unknown" if is_partial and verdict != "worse" else verdict

    changed = []
    for bug, title, on_old, on_new, old_timed, new_timed, _ in rows:
        only: Literal["only_new", "only_old"] = "only_new" if on_new else "only_old"
        change = judge(on_old, on_new, new_timed) if on_old and on_new else only
        if change != "no clear difference" and change != "unknown":
            old_rate, new_rate = (
                _per_hours(timed, each.machine_hours)
                if measure == "hours" and timed == count
                else None
                for each, count, timed in ((before, on_old, old_timed), (after, on_new, new_timed))
            )
            changed.append(BugChange(change, bug, title, on_old, on_new, old_rate, new_rate))
    order = ("only_new", "worse", "better", "only_old")
    changed.sort(key=lambda each: (order.index(each.change), -each.new, -each.old))
    verdict = judge(before.crashes, after.crashes, after.timed_crashes)
    return Comparison(before, after, verdict, changed, measure, basis)


@reads
def activity(db: Connection, now: float) -> list[Period]:
    """All crashes on each of the last 30 days (UTC), the oldest first."""
    days = breakdowns.SPANS["days"].numbers(now)
    query = "SELECT day, sum(count) FROM environment_days WHERE day >= ? GROUP BY day"
    found = dict(db.execute(query, (days.start,)))
    return [Period(to_rfc3339(day * DAY_S), found.get(day, 0)) for day in days]


@reads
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


@reads
def dimensions(db: Connection) -> list[str]:
    """What `rates` can count by."""
    return list(dict.fromkeys([*DIMENSIONS, *_label_names(db)]))


def _label_names(db: Connection) -> list[str]:
    query = "SELECT DISTINCT key FROM (SELECT DISTINCT labels FROM environments), json_each(labels)"
    return sorted(name for (name,) in db.execute(query))


def _by_environment(db: Connection, name: str, within: Filter, label: str = "") -> list[Rate]:
    """Rates by `name`, which is SQL for a column of `environments`."""
    where, values = filters.on_environments(within)
    if within.seen_since is None:
        since, crashes = -math.inf, "SELECT seq AS environment, count, timed FROM environments"
    else:
        since, midnight = within.seen_since, math.ceil(within.seen_since / DAY_S)
        crashes = f"""
            SELECT environment, sum(count) AS count, sum(timed) AS timed FROM (
                SELECT environment, count, timed FROM environment_days WHERE day >= {midnight}
                UNION ALL SELECT environment, 1, timed FROM crashes
                WHERE time >= :since AND time < {midnight * DAY_S}
                    AND bug NOT IN (SELECT seq FROM bugs WHERE state = 'deleted'))
            GROUP BY environment
        """
    rows = db.execute(
        f"""
        SELECT nullif({name}, ''), sum(count), count(DISTINCT machine), sum(seconds), sum(timed),
            sum(boots), sum(untimed), max(is_outside)
        FROM (
            SELECT kernel, labels, machine, crashes.count, crashes.timed, NULL AS seconds,
                0 AS boots, 0 AS untimed, {_IS_OUTSIDE_BOOTS} AS is_outside
            FROM ({crashes}) AS crashes CROSS JOIN environments ON seq = environment
            WHERE crashes.count > 0 AND {where}
            UNION ALL
            SELECT kernel, labels, {MACHINE_OF_RUN}, 0, 0, seconds, boots, untimed, FALSE FROM (
                SELECT environment, sum(seconds) AS seconds, sum(boots) AS boots,
                    sum(seconds IS NULL) AS untimed
                FROM (
                    SELECT environment, ended - max(started, :since) AS seconds, 0 AS boots
                    FROM kernel_runs WHERE ended > :since
                    UNION ALL SELECT environment, seconds, NOT follows_panic FROM imported_runs
                    WHERE time >= :since)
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
        chosen = "SELECT seq AS bug, count, timed FROM bugs WHERE count > 0"
    elif within == Filter(kernel=within.kernel):
        chosen = "SELECT bug, count, timed FROM bug_kernels WHERE kernel = :kernel"
    else:
        chosen = f"SELECT bug, count, timed FROM counts WHERE {where}"
    rows = db.execute(
        f"SELECT subsystem, sum(counted.count), sum(counted.timed) FROM ({chosen}) AS counted"
        " CROSS JOIN bugs ON seq = bug GROUP BY subsystem",
        values,
    )
    return [
        _rate(
            name,
            crashes,
            fleet.machines,
            (fleet.machine_hours or 0) * HOUR_S,
            timed,
            fleet.boots,
            fleet.untimed_boots,
            is_outside_boots=fleet.crashes_per_boot is None,
        )
        for fleet in _by_environment(db, "NULL", within)
        for name, crashes, timed in rows
    ]


def _of_kernel(db: Connection, release: str, within: Filter) -> Rate:
    if release and (found := _by_environment(db, "kernel", replace(within, kernel=release))):
        return found[0]
    which = "no console" if within == ANY else "none of these consoles"
    raise UnknownId(f"{which} is known to have run the kernel {release!r}")


def _measure(both: Sequence[Rate], lengths: Sequence[float]) -> tuple[Measure | None, bool, str]:
    """What both kernels' crashes can be counted per, whether any is left out, and why."""
    outside = sum(each.crashes - each.timed_crashes for each in both)
    untimed = sum(each.untimed_boots for each in both)
    has_hours = not untimed and all(each.machine_hours for each in both)
    if has_hours and not outside:
        return "hours", False, "The measure is crashes per machine-hour."
    shorter, longer = sorted(lengths)
    is_fair = not shorter or longer <= shorter * _UNLIKE_BOOTS
    if is_fair and all(each.crashes_per_boot is not None for each in both):
        why = f"the length of {counted(untimed, 'boot')} is" if untimed else "some hours are"
        return "boots", False, f"The measure is crashes per boot, because {why} not known."
    if has_hours or not is_fair:
        left = " and ".join(
            counted(*each) for each in ((outside, "crash", "crashes"), (untimed, "boot")) if each[0]
        )
        return "hours", True, f"The measure is crashes per machine-hour, but it leaves out {left}."
    return (
        None,
        True,
        (
            "Neither the hours nor the boots of both are known. "
            "Watch both, import both, or compare within a label."
        ),
    )


def _mean_boot_s(db: Connection, within: Filter) -> float:
    """The mean length of the imported boots whose length is known; 0 if there are none."""
    where, values = filters.on_environments(within)
    query = f"""
        SELECT total(seconds) / max(total(seconds NOT NULL AND NOT follows_panic), 1)
        FROM imported_runs JOIN environments ON seq = environment WHERE {where}
    """
    return float(db.execute(query, values).fetchone()[0])


def _rate(
    name: str | None,
    crashes: int,
    machines: int,
    seconds: float | None,
    timed: int,
    boots: int,
    untimed_boots: int,
    is_outside_boots: bool,
) -> Rate:
    hours = _rounded(seconds / HOUR_S) if seconds else None
    counts = (timed, *poisson.interval(timed))
    rate, low, high = (_per_hours(each, hours) if 2 * timed >= crashes else None for each in counts)
    timed = timed if hours else 0
    per_boot = _rounded(crashes / boots) if boots and not is_outside_boots else None
    return Rate(
        name, crashes, machines, hours, timed, rate, low, high, boots, untimed_boots, per_boot
    )


def _per_hours(count: float, hours: float | None) -> float | None:
    return _rounded(count * PER_HOURS / hours) if hours else None


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")
