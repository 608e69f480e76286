"""Wires the parts together, runs them, and stops them."""

import asyncio
import os
import signal
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from oopswatch.alerts.dispatcher import Dispatcher
from oopswatch.alerts.rules import alerts_for
from oopswatch.config import Config
from oopswatch.intake import Intake
from oopswatch.store import Sighting, Store, StoreError, outbox
from oopswatch.web.server import ListenError, serve

STOP_DEADLINE_S = 4.5  # We promise 5 s. The store survives an abrupt end, so leaving is safe.
LAST_ALERTS_WAIT_S = 15  # Once the input ends: one slow attempt, or a few quick retries.
LAST_ALERTS_POLL_S = 0.05
EXIT_STUCK = 1

log = structlog.get_logger()


class StartError(Exception):
    """The daemon cannot start. The message is for people."""


async def run(config: Config, on_sighting: Callable[[Sighting], None] | None = None) -> None:
    """Watch until SIGTERM or SIGINT, or until every source has ended for good."""
    stop = _stop_on_signals()
    registry = _new_registry()
    # Parts stop in the reverse order: sources first, so that the rest can take their last crashes.
    async with AsyncExitStack() as parts:
        try:
            decide = partial(alerts_for, config.webhooks)
            store = await Store.open(config.state, registry, decide, config.web.metric_labels)
            parts.push_async_callback(store.close)
            dispatcher = Dispatcher(store, registry)
            intake = Intake(store, config.state / "spool", registry, spool=config.spool)
            problems = [store.problems, intake.problems, dispatcher.problems]
            url = await parts.enter_async_context(serve(config.web, registry, problems))
        except (StoreError, ListenError) as error:
            raise StartError(str(error)) from error
        store.subscribe(_log_sighting)
        if on_sighting:
            store.subscribe(on_sighting)
        await parts.enter_async_context(_in_background(dispatcher.run(config.webhooks)))
        await parts.enter_async_context(intake)
        log.info("watching", url=url, metrics=f"{url}/metrics", state=str(config.state))
        intake.apply(config.sources)
        await parts.enter_async_context(_in_background(_stop_at_end(config, intake, store, stop)))
        await stop.wait()
    log.info("stopped")


def _new_registry() -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    ProcessCollector(namespace="oopswatch", registry=registry)
    return registry


@asynccontextmanager
async def _in_background(work: Coroutine[object, object, None]) -> AsyncIterator[None]:
    """Run `work` during the block. If it fails, so does the daemon: it never runs on half dead."""
    async with asyncio.TaskGroup() as group:
        task = group.create_task(work)
        yield
        task.cancel()


def _stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()

    def on_signal(number: signal.Signals) -> None:
        log.info("stopping", signal=number.name)
        stop.set()
        # A thread stuck on a dead disk cannot be cancelled, and Python would wait for it.
        deadline = threading.Timer(STOP_DEADLINE_S, os._exit, [EXIT_STUCK])
        deadline.daemon = True
        deadline.start()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    return stop


async def _stop_at_end(config: Config, intake: Intake, store: Store, stop: asyncio.Event) -> None:
    """When there is no more input, give its alerts time to go out, and stop."""
    await intake.finished()
    names = {webhook.name for webhook in config.webhooks}
    try:
        async with asyncio.timeout(LAST_ALERTS_WAIT_S):
            with suppress(StoreError):
                while names.intersection(await store.read(outbox.backlogs, "pending")):  # noqa: ASYNC110
                    await asyncio.sleep(LAST_ALERTS_POLL_S)
    except TimeoutError:
        log.warning("some alerts are not delivered yet; the next start will send them")
    stop.set()


def _log_sighting(sighting: Sighting) -> None:
    crash, bug = sighting.crash, sighting.bug
    facts = {"title": crash.title, "console": crash.source, "bug": bug.id, "crash": crash.id}
    if sighting.before is None:
        log.warning("new bug", **facts)
    elif sighting.counted:
        log.info("known bug", **facts, count=bug.count)
    else:
        log.debug("crash revised", **facts, revision=crash.revision)
