"""Looks up symbols for the daemon, which must not wait long for them."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Protocol, TypeVar

from oopswatch.kernel import Crash
from oopswatch.symbols import rewrite, running
from oopswatch.symbols.snippets import FileAt
from oopswatch.symbols.symbols import SourceView, Symbols

T = TypeVar("T")

MAX_WAIT_S = 4.0
"""The longest that a crash waits for its symbols, so that no alert is 5 s late."""

DOWNLOAD_WAIT_S = 1.0
"""Enough for a file that is in the client's cache, or small. Others give their lines later."""

_WITHOUT_PATHS = Symbols(patience_s=DOWNLOAD_WAIT_S)


class DebugPaths(Protocol):
    """The settings that say where a console's debug information is."""

    @property
    def vmlinux(self) -> str | None: ...

    @property
    def modules(self) -> Sequence[str]: ...

    @property
    def is_local(self) -> bool:
        """Whether the console is that of the machine that the daemon runs on."""


def symbols_at(paths: DebugPaths | None) -> Symbols:
    """The symbols of a console with these settings, or with none."""
    return Symbols(paths.vmlinux, paths.modules, DOWNLOAD_WAIT_S) if paths else _WITHOUT_PATHS


class Annotator:
    """Adds source lines to crashes, one at a time, since a look-up may take gigabytes.

    A look-up that takes too long is left to finish, so that the next one finds its answers.
    """

    def __init__(self, max_wait_s: float = MAX_WAIT_S) -> None:
        self._max_wait_s = max_wait_s
        self._lock = asyncio.Lock()

    async def annotate(self, crash: Crash, paths: DebugPaths) -> Crash:
        """The crash with its frames located, or saying why they are not."""
        crash = running.with_build_ids(crash) if paths.is_local else crash
        symbols = symbols_at(paths)
        if not symbols.may_have(crash.kernel, crash.build_ids):
            return crash
        try:
            return await self.run(partial(symbols.annotate, crash), self._max_wait_s)
        except TimeoutError:
            return rewrite.with_failures(crash, ["looking them up took too long"])

    async def view(
        self, crash: Crash, paths: DebugPaths | None, file_at: FileAt | None
    ) -> SourceView:
        """What can be shown of a crash's source without a long wait."""
        try:
            return await self.run(partial(symbols_at(paths).view, crash, file_at), self._max_wait_s)
        except TimeoutError:
            return SourceView(crash)

    async def run(self, look_up: Callable[[], T], max_wait_s: float | None = None) -> T:
        """Do a look-up in its turn. It goes on after a TimeoutError."""
        async with asyncio.timeout(max_wait_s):
            await self._lock.acquire()
            work = asyncio.ensure_future(_in_thread(look_up))
            work.add_done_callback(lambda _: self._lock.release())
            return await asyncio.shield(work)


async def _in_thread(look_up: Callable[[], T]) -> T:
    """Run it in a daemon thread. An executor's threads would hold up the process's exit."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(look_up())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="symbols", daemon=True).start()
    return await asyncio.wrap_future(outcome)
