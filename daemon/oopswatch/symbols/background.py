"""Looks up symbols for the daemon, which must not wait long for them."""

import asyncio
import threading
from collections.abc import Sequence
from contextlib import suppress

import structlog

from oopswatch.kernel import Crash
from oopswatch.symbols.rewrite import with_problems
from oopswatch.symbols.symbols import Symbols

MAX_DELAY_S = 4.0
"""We promise that symbols delay no alert by more than 5 s."""

MIN_WAIT_S = 0.25
"""Even for a crash that is late already: enough for addresses that were looked up before."""

MAX_THREADS = 64
"""Look-ups that wait their turn or are stuck on a dead disk.."""

log = structlog.get_logger()

_threads = threading.BoundedSemaphore(MAX_THREADS)
_turn = threading.Lock()  # A tool may take gigabytes, and the next crash often needs its answer.


async def annotate_in_time(
    symbols: Symbols, crashes: Sequence[Crash], waited_s: float = 0.0
) -> list[Crash]:
    """The crashes, annotated as far as time allows. The oldest has waited `waited_s` already."""
    loop, finished, given_up = asyncio.get_running_loop(), asyncio.Event(), threading.Event()
    annotated: list[Crash] = []

    def work() -> None:
        try:
            for crash in crashes:
                with _turn:
                    if given_up.is_set():
                        break
                    annotated.append(_annotate(symbols, crash))
        finally:
            _threads.release()
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(finished.set)

    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(max(MAX_DELAY_S - waited_s, MIN_WAIT_S)):
                if crashes:
                    await _start(threading.Thread(target=work, name="symbols", daemon=True))
                    await finished.wait()
    finally:
        given_up.set()
    done = annotated[:]
    late = (
        with_problems(crash, ["looking them up took too long"]) for crash in crashes[len(done) :]
    )
    return [*done, *late]


async def _start(thread: threading.Thread) -> None:
    """Not in an executor, whose threads would hold up the daemon's exit."""
    while not _threads.acquire(blocking=False):  # noqa: ASYNC110 - threads release it
        await asyncio.sleep(MIN_WAIT_S / 5)
    thread.start()


def _annotate(symbols: Symbols, crash: Crash) -> Crash:
    try:
        return symbols.annotate(crash)
    except Exception:  # The crash matters more than its line numbers do.
        log.exception("cannot look up symbols", console=crash.source)
        return with_problems(crash, ["looking them up failed"])
