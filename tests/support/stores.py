"""A real store in a temporary folder, and crashes to put in it."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from prometheus_client import CollectorRegistry

from oopswatch.health import Health
from oopswatch.kernel import Crash
from oopswatch.store import Alert, Cursor, Store
from oopswatch.store.queries import bugs
from tests.support.clock import FastForwardClock
from tests.support.waiting import eventually


def crash(title="general protection fault in f", *aliases, **fields):
    """A crash as the parser would give it, with no id."""
    defaults = {"kind": "gpf", "severity": "error", "source": "vm1", "report": f"{title}\n"}
    return Crash(title=title, keys=(title, *aliases), **defaults | fields)


def announce_new_bugs(result, history=None):
    return [] if result.before else [Alert("hook", "bug.new", {"title": result.bug.title})]


@asynccontextmanager
async def open_store(folder, policy=announce_new_bugs, registry=None, clock=None, **options):
    """A store that is being maintained. Its `clock` and `health` are attributes, for the test."""
    clock = clock or FastForwardClock()
    health = options.pop("health", None) or Health(clock)
    policies = [policy] if callable(policy) else policy
    store = await Store.open(
        folder, registry or CollectorRegistry(), policies, clock=clock, health=health, **options
    )
    store.clock, store.health = clock, health
    maintaining = asyncio.create_task(store.maintain())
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
    (result,) = await store.commit(crash.source, Cursor(generation, offset), [crash], machine)
    return result


async def counts(store):
    """Each bug's title and count."""
    return {bug.title: bug.count for bug in await store.read(bugs.recent)}


async def rows(store, query):
    return await store.read(lambda db: [tuple(row) for row in db.execute(query)])


async def execute(store, statement):
    await store.write(lambda db: db.execute(statement).fetchall())
