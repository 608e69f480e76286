"""A real store in a temporary folder, and crashes to put in it."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from prometheus_client import CollectorRegistry

from oopswatch.kernel import Crash
from oopswatch.operations import Operations
from oopswatch.runtime.health import Health
from oopswatch.store import Alert, Batch, Cursor, Filter, Store, maintain
from oopswatch.store.db.paging import Window
from oopswatch.store.queries import search
from tests.support.clock import FastForwardClock
from tests.support.waiting import eventually


def crash(title="general protection fault in f", *aliases, **fields):
    """A crash as the parser would give it, with no id."""
    defaults = {"kind": "gpf", "severity": "error", "source": "vm1", "report": f"{title}\n"}
    defaults["symptom"] = title.rsplit(" in ", 1)[0]
    return Crash(title=title, keys=(title, *aliases), **defaults | fields)


def announce_new_bugs(result, history=None):
    return [] if result.before else [Alert("hook", "bug.new", {"title": result.bug.title})]


@asynccontextmanager
async def open_store(folder, policy=announce_new_bugs, registry=None, clock=None, **options):
    """A store that is being maintained."""
    clock = clock or FastForwardClock()
    health = options.pop("health", None) or Health(clock)
    policies = [policy] if callable(policy) else policy
    store = await Store.open(
        folder, registry or CollectorRegistry(), policies, clock=clock, health=health, **options
    )
    maintaining = asyncio.create_task(maintain(store))
    try:
        yield store
    finally:
        maintaining.cancel()
        await store.close()
        with suppress(asyncio.CancelledError):
            await maintaining


async def in_time(store, condition):
    """Skip a second at a time until `condition()` is true."""
    return await eventually(lambda: store.clock.skip(1) or condition())


async def rekeyed(store):
    """Wait until the bugs of an older release have this one's keys."""
    await eventually(lambda: not store.notices())


async def put(store, crash, offset=0, *, generation=0, machine=None):
    """Commit a crash as read at `offset` of the stream that its source names."""
    crash = replace(crash, id=store.crash_id(crash.source, generation, offset), offset=offset)
    (result,) = await store.commit(
        Batch(crash.source, [crash], Cursor(generation, offset), machine)
    )
    return result


def decide(store, clock=None):
    """The decisions, as a person makes them."""
    return Operations(store, clock or store.clock).decide


def all_bugs(db):
    """The last seen first."""
    return search.find(db, Filter(), None, "last_seen", Window()).page.items


async def counts(store):
    """Each bug's title and count."""
    return {bug.title: bug.count for bug in await store.read(all_bugs)}


async def rows(store, query):
    return await store.read(lambda db: [tuple(row) for row in db.execute(query)])


async def execute(store, statement):
    await store.write(lambda db: db.execute(statement).fetchall())


def assert_counts_agree(db):
    """Every table of counts says what the crashes say, as long as none was pruned."""
    assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
    kept = "FROM crashes WHERE bug IN (SELECT seq FROM bugs WHERE state != 'deleted')"
    times = "min(time), max(time)"
    machine = "(SELECT machine FROM environments WHERE seq = environment)"
    for counted, recounted in {
        "SELECT seq, count, panics, timed, consoles, machines, first_seen, last_seen"
        " FROM bugs WHERE count": f"SELECT bug, count(*), sum(panicked), sum(timed),"
        f" count(DISTINCT source || ' ' || host), count(DISTINCT {machine}), {times}"
        f" {kept} GROUP BY 1",
        "SELECT bug, source, host, count, first_seen, last_seen FROM bug_consoles": (
            f"SELECT bug, source, host, count(*), {times} {kept} GROUP BY 1, 2, 3"
        ),
        "SELECT bug, kernel, build, count, timed, first_seen, last_seen FROM bug_kernels": (
            f"SELECT bug, kernel, build, count(*), sum(timed), {times} {kept} GROUP BY 1, 2, 3"
        ),
        "SELECT bug, variant, environment, test, count, panics FROM counts": (
            f"SELECT bug, variant, environment, test, count(*), sum(panicked) {kept}"
            " GROUP BY 1, 2, 3, 4"
        ),
        "SELECT * FROM variant_hours": (
            f"SELECT variant, CAST(time / 3600 AS INTEGER), count(*) {kept} GROUP BY 1, 2"
        ),
        "SELECT seq, count, timed FROM environments WHERE count": (
            f"SELECT environment, count(*), sum(timed) {kept} GROUP BY 1"
        ),
        "SELECT * FROM environment_days WHERE count": (
            f"SELECT CAST(time / 86400 AS INTEGER), environment, count(*), sum(timed) {kept}"
            " GROUP BY 1, 2"
        ),
        "SELECT crash, bug FROM reports": f"SELECT seq, bug {kept}",
    }.items():
        left, right = (sorted(map(tuple, db.execute(query))) for query in (counted, recounted))
        assert left == right, counted
