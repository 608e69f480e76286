"""How fast the store takes crashes and answers queries, when small and when large.

Run it from the repository's root: python benchmarks/store.py
"""

import asyncio
import statistics
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import CollectorRegistry

from oopswatch.kernel import excerpt_of, parse, with_excerpt
from oopswatch.store import Cursor, Store
from oopswatch.store.db.paging import Window
from oopswatch.store.queries import breakdowns, bugs

LOG = Path(__file__).parents[1] / "tests/data/lab-chatter/smp-00-gpf+chatter.log"
BUGS = 10_000
CRASHES = 1_000_000
CONSOLES = 200
COMMITS_EACH = 20

# Straight into the tables, as committing a million crashes takes many minutes. Half of them belong
# to one bug, and they are spread over 1,009 consoles, 7 kernels and a year.
FILL = [
    f"""
    WITH RECURSIVE n(i) AS (SELECT 101 UNION ALL SELECT i + 1 FROM n WHERE i < {BUGS} + 100)
    INSERT INTO bugs (seq, id, title, kind, severity, started_by, first_seen, last_seen)
    SELECT i, lower(hex(randomblob(5))), 'WARNING in f' || i, 'warning', 'warning', '', 0, 0 FROM n
    """,
    "INSERT INTO bug_keys SELECT title, seq FROM bugs WHERE seq > 100",
    f"""
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {CRASHES})
    INSERT INTO crashes (id, bug, stream, generation, offset, revision, title, time, source, host,
        kernel, build, panicked, report_chars)
    SELECT lower(hex(randomblob(12))), 101 + iif(i % 2, 0, i / 2 % {BUGS}), 'vm' || (i % 1009),
        0, i, 0, 'WARNING in some_function', 1.7e9 + 30 * i, 'vm' || (i % 1009), '',
        '6.' || (i % 7), '', 0, 3000
    FROM n
    """,
    *(
        f"INSERT INTO {table} SELECT bug, {columns}, count(*), max(time) FROM crashes"
        f" WHERE bug > 100 GROUP BY bug, {columns}"
        for table, columns in [
            ("bug_consoles", "source, host"),
            ("bug_kernels", "kernel, build"),
            ("bug_hours", "CAST(time / 3600 AS INTEGER)"),
        ]
    ),
    """
    UPDATE bugs SET (count, last_seen) =
        (SELECT count(*), max(time) FROM crashes WHERE bug = bugs.seq)
    """,
]


async def commits_per_second(store, generation):
    crash = next(parse(LOG.read_bytes()))
    crash = with_excerpt(crash, excerpt_of(crash))

    async def console(name):
        for offset in range(COMMITS_EACH):
            told = replace(crash, id=store.crash_id(name, generation, offset), source=name)
            await store.commit(name, Cursor(generation, offset), [told])

    start = time.perf_counter()
    await asyncio.gather(*(console(f"vm{number}") for number in range(CONSOLES)))
    return CONSOLES * COMMITS_EACH / (time.perf_counter() - start)


async def median_ms(store, query, *arguments):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        await store.read(query, *arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


async def measure(store, generation):
    rate = await commits_per_second(store, generation)
    busiest = max(await store.read(bugs.recent), key=lambda bug: bug.count).id
    return {
        "commits of one crash, per second": rate,
        "the latest 100 bugs, ms": await median_ms(store, bugs.recent, 100),
        "the busiest bug, ms": await median_ms(store, bugs.look_up, busiest, 2),
        "its top consoles, ms": await median_ms(store, breakdowns.consoles, busiest, Window(5)),
        "bugs by state, ms": await median_ms(store, bugs.count_by_state),
        "every bug, ms": await median_ms(store, bugs.recent),
    }


async def main(folder):
    store = await Store.open(folder, CollectorRegistry())
    small = await measure(store, 0)
    for statement in FILL:
        await store.write(lambda db, sql: db.execute(sql).fetchall(), statement)
    large = await measure(store, 1)
    await store.close()
    print(f"{'':36}{'1 bug':>10}{f'{BUGS:,} bugs, {CRASHES:,} crashes':>33}{'ratio':>9}")
    for name, value in small.items():
        print(f"{name:36}{value:10.1f}{large[name]:33.1f}{large[name] / value:9.1f}")
    print(f"database: {sum(path.stat().st_size for path in folder.iterdir()) / 1e6:.0f} MB")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
