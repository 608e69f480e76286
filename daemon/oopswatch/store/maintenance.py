"""The store's background work: re-keying bugs, recovering from outages, and the limit on bugs."""

import asyncio
from contextlib import suppress
from functools import partial

import structlog

from oopswatch.runtime.backoff import backoff_s
from oopswatch.runtime.health import Problem
from oopswatch.store.db import corruption
from oopswatch.store.errors import StoreError
from oopswatch.store.recording import joining, rekeying
from oopswatch.store.store import CHECK_EVERY_S, Store

LONGEST_REPAIR_PAUSE_S = 60.0
"""Between attempts at a repair, each of which reads the whole database."""

log = structlog.get_logger()


async def maintain(store: Store) -> None:
    """Run until cancelled."""
    async with asyncio.TaskGroup() as group:
        group.create_task(_watch_health(store))
        group.create_task(_keep_rekeyed(store))
        await store.rekeyed.wait()
        with suppress(StoreError):  # Damage that this finds is repaired like any other.
            await store.read(corruption.check)
        await _watch_bug_limit(store)


async def _keep_rekeyed(store: Store) -> None:
    while True:
        store.parser_changed.clear()
        try:
            await _rekey(store, store.parser)
        except Exception:  # A repeated alert is better than none.
            log.exception("cannot re-key the known bugs")
        if not store.parser_changed.is_set():
            store.rekeyed.set()
            await store.parser_changed.wait()


async def _rekey(store: Store, parser: rekeying.ParserSetup) -> None:
    for batch in await store.retrying(partial(rekeying.stale_bugs, store, parser)):
        found = await store.retrying(partial(rekeying.reread, store, batch, parser))
        changed = await store.retrying(partial(rekeying.apply, store, found, parser))
        store.metrics.rekeyed.inc(changed)


async def _watch_health(store: Store) -> None:
    connections, repairs = store.connections, 0
    while True:
        await store.clock.sleep(CHECK_EVERY_S)
        is_repair = connections.seems_damaged
        if store.is_out:
            await asyncio.to_thread(connections.recover)
        connections.report_stuck_write()
        repairs = repairs + 1 if is_repair else 0
        if repairs and connections.seems_damaged:
            await store.clock.sleep(backoff_s(repairs, CHECK_EVERY_S, LONGEST_REPAIR_PAUSE_S))


async def _watch_bug_limit(store: Store) -> None:
    """Polls, since a command may resolve bugs from another process."""
    full = Problem(
        store.health, "store", failed="no room for new bugs", recovered="there is room for new bugs"
    )
    unresolved = f"{joining.MAX_BUGS:,} bugs are unresolved"
    while True:
        if await store.retrying(partial(store.read, joining.is_full)):
            full.set(f"{unresolved}, so no new one is announced: resolve some")
        else:
            full.clear()
        await store.clock.sleep(CHECK_EVERY_S)
