"""A real store in a temporary folder, and crashes to put in it."""

from contextlib import asynccontextmanager
from dataclasses import replace

from prometheus_client import CollectorRegistry

from oopswatch.kernel import Crash
from oopswatch.store import Alert, Cursor, Store
from oopswatch.store.queries import bugs
from tests.support.waiting import eventually


def crash(title="general protection fault in f", *aliases, **fields):
    """A crash as the parser would give it, with no id."""
    defaults = {"kind": "gpf", "severity": "error", "source": "vm1", "report": f"{title}\n"}
    return Crash(title=title, keys=(title, *aliases), **defaults | fields)


def announce_new_bugs(result, history=None):
    return [] if result.before else [Alert("hook", "bug.new", {"title": result.bug.title})]


@asynccontextmanager
async def open_store(folder, decide=announce_new_bugs, registry=None, **options):
    store = await Store.open(folder, registry or CollectorRegistry(), decide, **options)
    try:
        yield store
    finally:
        await store.close()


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
