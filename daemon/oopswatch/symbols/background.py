"""Looks up symbols for the daemon, which must not wait long for them."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Protocol

from oopswatch.kernel import Crash
from oopswatch.symbols.rewrite import with_failures
from oopswatch.symbols.symbols import Symbols

MAX_WAIT_S = 4.0
"""The longest that a crash waits for its symbols, so that no alert is 5 s late."""


class DebugPaths(Protocol):
    """The settings that say where a console's debug information is."""

    @property
    def vmlinux(self) -> str | None: ...

    @property
    def modules(self) -> Sequence[str]: ...


class Annotator:
    """Adds source lines to crashes, one at a time, since a look-up may take gigabytes.

    A look-up that takes too long is left to finish, so that the bug's next crash has its lines.
    """

    def __init__(self, max_wait_s: float = MAX_WAIT_S) -> None:
        self._max_wait_s = max_wait_s
        self._lock = asyncio.Lock()

    async def annotate(self, crash: Crash, paths: DebugPaths) -> Crash:
        """The crash with its frames located, or saying why they are not."""
        if not (paths.vmlinux or paths.modules):
            return crash
        try:
            async with asyncio.timeout(self._max_wait_s):
                await self._lock.acquire()
                work = asyncio.ensure_future(
                    _in_thread(Symbols(paths.vmlinux, paths.modules), crash)
                )
                work.add_done_callback(lambda _: self._lock.release())
                return await asyncio.shield(work)
        except TimeoutError:
            return with_failures(crash, ["looking them up took too long"])


async def _in_thread(symbols: Symbols, crash: Crash) -> Crash:
    """Annotate in a daemon thread. An executor's threads would hold up the process's exit."""
    outcome: Future[Crash] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(symbols.annotate(crash))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="symbols", daemon=True).start()
    return await asyncio.wrap_future(outcome)
