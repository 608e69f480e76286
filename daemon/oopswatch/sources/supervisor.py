"""Keeps a source running: whatever it raises, it is tried again after a pause."""

import asyncio
import os
import random
from contextlib import nullcontext

import structlog

from oopswatch.sources.base import Console, Disconnected, Refused, Source, SourceError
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


class Backoff:
    """Pauses that double, with jitter so that a rack of consoles does not retry in step."""

    def __init__(self) -> None:
        self._next_s = FIRST_PAUSE_S

    def reset(self) -> None:
        """Start again from the shortest pause."""
        self._next_s = FIRST_PAUSE_S

    def next_s(self, longest_s: float = LONGEST_PAUSE_S) -> float:
        """How long to pause now."""
        pause_s = min(self._next_s, longest_s)
        self._next_s = pause_s * 2
        return random.uniform(max(FIRST_PAUSE_S, pause_s * 0.75), pause_s)


async def supervise(source: Source, console: Console) -> None:
    """Follow `source` until it ends for good."""
    loop = asyncio.get_running_loop()
    backoff, last_reason = Backoff(), None
    watch = console.watcher.watch(source.path) if source.path else nullcontext(PathChanges())
    with watch as changes:
        while True:
            began = loop.time()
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
            if loop.time() - began >= STEADY_S:
                backoff.reset()
            pause_s = backoff.next_s(longest_s)
            if await _pause(pause_s, changes):
                backoff.reset()


def _longest_pause_s(error: Exception, gone: bool) -> float:
    if isinstance(error, Refused):
        return LONGEST_PAUSE_REFUSED_S
    return LONGEST_PAUSE_GONE_S if gone else LONGEST_PAUSE_S


async def _pause(seconds: float, changes: PathChanges) -> bool:
    """Wait, and say whether a change to the source's path ended the wait early."""
    loop = asyncio.get_running_loop()
    until = loop.time() + seconds
    await asyncio.sleep(FIRST_PAUSE_S)
    await changes.wait(until)
    return loop.time() < until


async def _vanished(source: Source) -> bool:
    return source.path is not None and not await asyncio.to_thread(os.path.exists, source.path)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError):
        known = error.errno is not None and error.errno > 0
        return os.strerror(error.errno or 0) if known else str(error) or "Connection timed out"
    return str(error) if isinstance(error, SourceError) else f"internal error: {error!r}"
