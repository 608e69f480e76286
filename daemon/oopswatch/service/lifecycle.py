"""Runs the daemon: signals, readiness, and the order in which the parts start and stop."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import structlog

from oopswatch.config import Config
from oopswatch.runtime.tasks import in_background
from oopswatch.service.app import App, open_app
from oopswatch.service.reload import Reloader, Settings
from oopswatch.service.systemd import Systemd
from oopswatch.service.watchdog import feed_watchdog
from oopswatch.store import CommitResult

STOP_DEADLINE_S = 4.5
"""A stop takes under 5 s, but for a ticket under way. The store survives an abrupt exit."""

LAST_ALERTS_WAIT_S = 15  # Once the input ends: one slow attempt, or a few quick retries.
GOODBYE_S = 1.5
EXIT_STUCK = 1

GC_THRESHOLDS = (25_000, 2, 2)
"""A full collection stops everything for 0.1 s for each 1,000 consoles. By default, the lines of
open reports bring one on every few seconds, although counting references frees them all."""

THREAD_SWITCH_S = 0.0005
"""How long a thread waits for Python's lock while the parser is busy. The store's thread needs it
back after every SQL statement, so the default of 5 ms would add up to a late alert."""

log = structlog.get_logger()


async def run(
    settings: Settings,
    reload: Callable[[], Settings] | None = None,
    on_commit: Callable[[CommitResult], None] | None = None,
) -> None:
    """Watch until SIGTERM or SIGINT, or until every source has ended for good.

    On SIGHUP, `reload` gives the new configuration or raises ConfigError.
    """
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)
    sys.setswitchinterval(THREAD_SWITCH_S)
    config, systemd = settings.config, Systemd.take_from(os.environ)
    reloader: Reloader | None = None

    def stop_wait_s() -> float:
        targets = reloader.config.targets if reloader else ()
        return max((target.stop_wait_s for target in targets), default=0)

    stop, hangup = _stop_on_signals(stop_wait_s), asyncio.Event()
    if reload:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hangup.set)
    async with open_app(*settings) as app:
        reloader = Reloader(app, config, systemd)
        app.store.subscribe(lambda result: _log_commit(result, reloader.config))
        if on_commit:
            app.store.subscribe(on_commit)
        jobs = [_stop_at_end(app, reloader, stop)]
        if reload:
            jobs.append(reloader.reload_when(hangup, reload))
        if systemd.watchdog_s:
            jobs.append(feed_watchdog(systemd.alive, app.probes(), systemd.watchdog_s, app.clock))
        # These stop in the reverse order, so that the sources' last crashes can still be sent.
        # If a job fails, the daemon exits rather than run without it.
        async with (
            in_background(app.run_permanent_jobs(config), reloader.work()),
            _saying_goodbye(app),
            app.intake.running(),
            in_background(*jobs),
        ):
            url = app.url
            log.info("watching", url=url, metrics=f"{url}/metrics", state=str(config.state))
            app.apply(*settings)
            systemd.ready(reloader.status)
            await stop.wait()
            systemd.stopping(STOP_DEADLINE_S + stop_wait_s())
    log.info("stopped")


@asynccontextmanager
async def _saying_goodbye(app: App) -> AsyncIterator[None]:
    """After a stop on purpose, and not after a failure, tell the hub that it is no outage."""
    yield
    with suppress(TimeoutError):
        async with app.clock.timeout(GOODBYE_S):
            await app.fleet.announce_stop()


def _stop_on_signals(wait_s: Callable[[], float]) -> asyncio.Event:
    stop = asyncio.Event()

    def on_signal(number: signal.Signals) -> None:
        log.info("stopping", signal=number.name)
        stop.set()
        # A thread stuck on a dead disk cannot be cancelled, and Python would wait for it.
        deadline = threading.Timer(STOP_DEADLINE_S + wait_s(), os._exit, [EXIT_STUCK])
        deadline.daemon = True
        deadline.start()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal, number)
    return stop


async def _stop_at_end(app: App, reloader: Reloader, stop: asyncio.Event) -> None:
    """When there is no more input, give its alerts time to go out, and stop."""
    await app.intake.finished()
    if reloader.config.hub:
        return  # Its edges are input that never ends.
    try:
        async with app.clock.timeout(LAST_ALERTS_WAIT_S):
            await app.wait_for_outbox(reloader.config)
    except TimeoutError:
        log.warning("some alerts are not delivered yet; the next start will send them")
    stop.set()


def _log_commit(result: CommitResult, config: Config) -> None:
    crash, bug = result.crash, result.bug
    facts = {"title": crash.title, "console": crash.source, "bug": bug.id, "crash": crash.id}
    if result.before is None:
        log.warning("new bug", **facts)
    elif result.counted:
        # A hub can have a thousand a second, and its edges have logged each.
        (log.debug if config.hub else log.info)("known bug", **facts, count=bug.count)
    else:
        log.debug("crash revised", **facts, revision=crash.revision)
