"""How fast the store takes crashes and answers queries, when small and when large.

Run it from the repository's root: python benchmarks/store.py
It exits with 1 if a query on the large store takes more than 200 ms of CPU time.
"""

import asyncio
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import CollectorRegistry

from oopswatch.kernel import excerpt_of, parse, with_excerpt
from oopswatch.store import Batch, Cursor, Store, bad_hardware, related
from oopswatch.store.db.paging import Window
from oopswatch.store.queries import breakdowns, bugs, search, stats
from oopswatch.store.queries.filters import Filter
from oopswatch.store.transactions import reads

LOG = Path(__file__).parents[1] / "tests/data/lab-chatter/smp-00-gpf+chatter.log"
LIMIT_MS = 200
BUGS = 10_000
CRASHES = 1_000_000
BUSIEST = 101
"""The row of the bug that has half of the crashes."""

CONSOLES = 200
COMMITS_EACH = 20
PAGE = Window(50)


def _numbers(last):
    return f"WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < {last} - 1)"


# Straight into the tables, as committing a million crashes takes many minutes. They are spread over
# 1,009 consoles, 7 kernels and the year that ends now.
_YEAR_S = 30 * CRASHES
_ENTRY_CODE = "vfs_ioctl\n__x64_sys_ioctl\ndo_syscall_64\nentry_SYSCALL_64_after_hwframe"
FILL = [
    f"""{_numbers(BUGS)}
    INSERT INTO bugs (seq, id, title, kind, severity, started_by, first_seen, last_seen, file,
        subsystem)
    SELECT {BUSIEST} + i, lower(hex(randomblob(5))), 'WARNING in f' || i, 'warning', 'warning', '',
        0, 0, 'drivers/d' || (i % 300) || '/main.c', 'DRIVER ' || (i % 300) FROM n
    """,
    f"""
    INSERT INTO variants (seq, bug, home, title, kind, severity, stack, frames)
    SELECT seq, seq, seq, title, kind, severity, stack, stack FROM (
        SELECT *, printf('%s\ncaller_%d\n{_ENTRY_CODE}', substr(title, 12), seq / 2) AS stack
        FROM bugs WHERE seq >= {BUSIEST})
    """,
    f"INSERT INTO bug_keys SELECT title, seq, seq FROM bugs WHERE seq >= {BUSIEST}",
    f"""{_numbers(1009 * 7)}
    INSERT INTO environments (seq, source, host, machine, labels, kernel, build, banner)
    SELECT 10000 + i, 'vm' || (i % 1009), 'host-vm' || (i % 1009), 'host-vm' || (i % 1009),
        json_object('pool', iif(i % 1009 < 900, 'ci', 'prod')), '6.' || (i / 1009), '', '' FROM n
    """,
    f"""
    INSERT INTO kernel_runs SELECT seq, started, started + {_YEAR_S} / 7 FROM (
        SELECT seq, {time.time() - _YEAR_S} + (seq - 10000) / 1009 * {_YEAR_S} / 7 AS started
        FROM environments WHERE seq >= 10000)
    """,
    f"""{_numbers(CRASHES)}
    INSERT INTO crashes (id, bug, variant, environment, stream, generation, offset, revision, title,
        time, source, host, kernel, build, panicked, report_chars, test, timed)
    SELECT lower(hex(randomblob(12))), bug, bug, seq, source, 0, i, 0, 'WARNING in some_function',
        {time.time() - _YEAR_S} + 30 * i, source, host, kernel, '', 0, 3000,
        iif(i % 10, '', 'generic/' || (i % 70)), TRUE
    FROM (SELECT i, {BUSIEST} + iif(i % 2, 0, i / 2 % {BUGS}) AS bug FROM n)
        CROSS JOIN environments ON seq = 10000 + i * 7 / {CRASHES} * 1009 + i % 1009
    """,
    *(
        f"INSERT INTO {table} SELECT {key}, {sums} FROM crashes WHERE bug >= {BUSIEST}"
        f" GROUP BY {key}"
        for table, key, sums in [
            (
                "variant_counts",
                "variant, environment, test",
                "count(*), 0, count(*), min(time), max(time)",
            ),
            ("variant_hours", "variant, CAST(time / 3600 AS INTEGER)", "count(*)"),
            (
                "environment_days",
                "CAST(time / 86400 AS INTEGER), environment",
                "count(*), count(*)",
            ),
            ("bug_consoles", "bug, source, host", "count(*), max(time), min(time)"),
            ("bug_kernels", "bug, kernel, build", "count(*), max(time), min(time), count(*)"),
        ]
    ),
    f"""
    UPDATE bugs SET (count, timed, machines, first_seen, last_seen) =
        (SELECT count(*), count(*), consoles, min(time), max(time)
            FROM crashes WHERE bug = bugs.seq)
    WHERE seq >= {BUSIEST}
    """,
    """
    UPDATE environments SET (count, timed) =
        (SELECT count(*), total(timed) FROM crashes WHERE environment = environments.seq)
    """,
]


def bug_list(db, **conditions):
    """All that the list of bugs asks for."""
    wanted = Filter(**conditions)
    search.find(db, wanted, "open", "last_seen", PAGE)


def queries(bug):
    month = Filter(seen_since=time.time() - 30 * 86_400)
    return {
        "bugs": bug_list,
        "bugs with three words": lambda db: bug_list(db, text="warning in f99"),
        "bugs with a word in every console": lambda db: bug_list(db, text="vm"),
        "bugs of a console": lambda db: bug_list(db, console="vm7"),
        "bugs of a kernel": lambda db: bug_list(db, kernel="6.3"),
        "bugs with a common label": lambda db: bug_list(db, labels={"pool": "ci"}),
        "bugs with a rare label": lambda db: bug_list(db, labels={"pool": "prod"}),
        "bugs of a test": lambda db: bug_list(db, test="generic/10"),
        "bugs in a folder": lambda db: bug_list(db, file="drivers/d7"),
        "the busiest bug": lambda db: bugs.look_up(db, bug),
        **{
            f"its {name}": lambda db, name=name: breakdowns.breakdown(db, bug, name, PAGE)
            for name in breakdowns.BREAKDOWNS
        },
        "its crashes on a console": lambda db: breakdowns.crashes(
            db, bug, Filter(console="vm7"), PAGE
        ),
        "its likely duplicates": lambda db: related.likely_duplicates(db, bug),
        "all crashes": lambda db: breakdowns.crashes(db, None, Filter(), PAGE),
        "all crashes of an old kernel": lambda db: breakdowns.crashes(
            db, None, Filter(kernel="6.0"), PAGE
        ),
        **{
            f"rates by {by}": lambda db, by=by: stats.rates(db, by)
            for by in (*stats.DIMENSIONS, "label:pool")
        },
        "rates of the last month": lambda db: stats.rates(db, "kernel", month),
        "two kernels compared": lambda db: stats.compare(db, "6.2", "6.3"),
        "suspect machines": bad_hardware.suspects,
    }


def cpu_ms(db, query):
    times = []
    for _ in range(3):
        start = time.thread_time()
        query(db)
        times.append(time.thread_time() - start)
    return statistics.median(times) * 1000


async def commits_per_cpu_second(store, generation):
    crash = next(parse(LOG.read_bytes()))
    crash = with_excerpt(crash, excerpt_of(crash))

    async def console(name):
        for offset in range(COMMITS_EACH):
            found = replace(crash, id=store.crash_id(name, generation, offset), source=name)
            await store.commit(Batch(name, [found], Cursor(generation, offset)))

    start = time.process_time()
    await asyncio.gather(*(console(f"guest{number}") for number in range(CONSOLES)))
    return CONSOLES * COMMITS_EACH / (time.process_time() - start)


async def main(folder):
    store = await Store.open(folder, CollectorRegistry())
    small = await commits_per_cpu_second(store, 0)
    for statement in FILL:
        await store.write(lambda db, sql=statement: db.execute(sql).fetchall())
    large = await commits_per_cpu_second(store, 1)
    print(f"commits of one crash per CPU second: {small:,.0f} when small, {large:,.0f} when large")
    print(f"with {BUGS:,} bugs and {CRASHES:,} crashes, in ms of CPU time:")
    slowest = 0
    for name, query in queries((await reads(bugs.load)(store, BUSIEST)).id).items():
        slowest = max(slowest, taken := await reads(cpu_ms)(store, query))
        print(f"{taken:8.1f}  {name}")
    await store.close()
    print(f"database: {sum(path.stat().st_size for path in folder.iterdir()) / 1e6:.0f} MB")
    return slowest <= LIMIT_MS


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        sys.exit(not asyncio.run(main(Path(scratch))))
