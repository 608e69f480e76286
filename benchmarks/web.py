"""How long the pages and the API take to answer, with 10,000 bugs and 1,000,000 crashes counted.

Run it from the repository's root: python benchmarks/web.py
It counts CPU time, the client's included, and exits with 1 if any median is over the limit.
"""

import asyncio
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import ClientSession
from prometheus_client import CollectorRegistry
from store import BUGS, BUSIEST, CRASHES, FILL, LIMIT_MS, LOG

from oopswatch.consoles.status import ConsoleStatus
from oopswatch.kernel import excerpt_of, parse, with_excerpt
from oopswatch.runtime.clock import Clock
from oopswatch.store import Batch, Store
from oopswatch.web.backend import Backend
from oopswatch.web.server import serve
from oopswatch.web.settings import WebSettings

REPEATS = 9
CONSOLES = 1000

FURNISH = [
    "INSERT INTO targets (name, kind) VALUES ('hook', 'webhook')",
    "INSERT INTO mutes (bug, labels) SELECT seq, '{}' FROM bugs WHERE seq % 10 = 0",
    """
    INSERT INTO outbox (id, target, event, bug, state, raised_at)
    SELECT 'msg_' || id, 'hook', 'bug.new', seq, iif(seq % 50, 'delivered', 'refused'), 0 FROM bugs
    """,
    f"UPDATE reports SET bug = {BUSIEST}",
]

PATHS = [
    "/",
    "/?sort=count&trend=days",
    "/?q=warning+in+f99",
    "/?q=nothing&state=all",
    "/?console=vm7",
    "/?console=host-vm7",
    "/?kernel=6.3",
    "/?label=pool%3Dci",
    "/?within=1h",
    "/?within=30d&sort=count",
    "/?console=vm7&sort=count",
    "/?q=%C3%9Cberlauf",
    "/bugs/{bug}",
    "/bugs/{bug}?within=30d",
    "/bugs/{bug}/machines",
    "/bugs/{bug}?console=vm7",
    "/bugs/{bug}/crashes",
    "/bugs/{bug}/consoles",
    "/crashes/{crash}",
    "/crashes/{crash}/upstream",
    "/crashes",
    "/crashes?console=vm7",
    "/overview",
    "/overview?by=machine",
    "/overview?by=subsystem",
    "/compare?old=6.2&new=6.3",
    "/consoles",
    "/consoles/tail?console=vm7",
    "/deliveries",
    "/deliveries?state=pending",
    "/api/v1/bugs",
    "/api/v1/bugs?limit=500",
    "/api/v1/bugs/{bug}/crashes?limit=500",
]

STATUSES = [
    ConsoleStatus(
        name=f"vm{number}",
        source=str(LOG),
        labels={"pool": "ci"},
        state="up",
        since=time.time(),
        last_output=time.time(),
        bytes_read=number,
    )
    for number in range(CONSOLES)
]


async def median_ms(session, path):
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        async with session.get(path, raise_for_status=True) as response:
            await response.read()
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


async def measure(store, statuses, **ids):
    backend = Backend(store, lambda: statuses, list, Clock())
    async with (
        serve(WebSettings(listen="127.0.0.1:0"), CollectorRegistry(), backend) as url,
        ClientSession(url) as session,
    ):
        return {path: await median_ms(session, path.format(**ids)) for path in PATHS}


async def main(folder):
    store = await Store.open(folder, CollectorRegistry())
    crash = next(parse(LOG.read_bytes()))
    crash = replace(with_excerpt(crash, excerpt_of(crash)), source="vm7")
    crash, other = (replace(crash, id=digit * 24, kernel=f"6.{digit}") for digit in "23")
    first, _ = await store.commit(Batch("vm7", [crash, other]))
    small = await measure(store, STATUSES[7:8], bug=first.bug.id, crash=crash.id)
    for statement in (*FILL, *FURNISH):
        await store.write(lambda db, sql=statement: db.execute(sql).fetchall())
    query = f"SELECT id FROM bugs WHERE seq = {BUSIEST}"
    (busiest,) = await store.read(lambda db: db.execute(query).fetchone())
    large = await measure(store, STATUSES, bug=busiest, crash=crash.id)
    await store.close()
    print(
        f"{'median, CPU ms':40}{'1 bug':>8}{f'{BUGS:,} bugs, {CRASHES:,} crashes':>33}{'ratio':>8}"
    )
    for path in PATHS:
        print(f"{path:40}{small[path]:8.1f}{large[path]:33.1f}{large[path] / small[path]:8.1f}")
    return max(large.values())


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        slowest_ms = asyncio.run(main(Path(scratch)))
    sys.exit(f"over {LIMIT_MS} ms" if slowest_ms > LIMIT_MS else 0)
