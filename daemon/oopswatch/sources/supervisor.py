"""Keeps a source running: whatever it raises, it is tried again after a pause."""

import os
from contextlib import nullcontext

import structlog

from oopswatch.runtime.backoff import backoff_s
from oopswatch.sources.base import Console, Disconnected, Refused, Source, SourceError
from oopswatch.sources.threads import in_thread
from oopswatch.sources.watcher import PathChanges

FIRST_PAUSE_S = 0.1
LONGEST_PAUSE_S = 2.0
"""Short, because a console discards what it prints while nobody is connected."""

LONGEST_PAUSE_GONE_S = 30.0
"""Killed guests leave their sockets behind by the hundred. A new socket cuts the pause short."""

LONGEST_PAUSE_REFUSED_S = 30.0
"""Failed logins and API calls in quick succession get an account locked."""

STEADY_S = 5.0
"""An attempt that lasted this long worked, so the pauses start again from the shortest."""

_ABSENT = (Disconnected, FileNotFoundError, ConnectionError)

log = structlog.get_logger()


async def supervise(source: Source, console: Console) -> None:
    """Follow `source` until it ends for good."""
    clock, failures, last_reason = console.clock, 0, None
    watch = console.watcher.watch(source.path) if source.path else nullcontext(PathChanges(clock))
    with watch as changes:
        while True:
            began = clock.monotonic()
            try:
                await source.follow(console)
            except Exception as error:
                reason = _describe(error)
                gone = console.discovered and isinstance(error, _ABSENT)
                longest_s = _longest_pause_s(error, gone)
                if not isinstance(error, OSError | SourceError) and reason != last_reason:
                    log.exception("source failed unexpectedly", console=console.name)
            else:
                console.set_state("ended")
                return
            console.set_state("gone" if gone else "down", last_reason := reason)
            if console.discovered and await _vanished(source):
                return
            failures = 1 if clock.monotonic() - began >= STEADY_S else failures + 1
            retry_at = clock.monotonic() + backoff_s(failures, FIRST_PAUSE_S, longest_s)
            await clock.sleep(FIRST_PAUSE_S)
            await changes.wait(retry_at)
            if clock.monotonic() < retry_at:  # Its path changed, so the failures are out of date.
                failures = 0


def _longest_pause_s(error: Exception, gone: bool) -> float:
    if isinstance(error, Refused):
        return LONGEST_PAUSE_REFUSED_S
    return LONGEST_PAUSE_GONE_S if gone else LONGEST_PAUSE_S


async def _vanished(source: Source) -> bool:
    return source.path is not None and not await in_thread(os.path.exists, source.path)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError):
        known = error.errno is not None and error.errno > 0
        return os.strerror(error.errno or 0) if known else str(error) or "Connection timed out"
    return str(error) if isinstance(error, SourceError) else f"internal error: {error!r}"
