"""`exec:` consoles: what ssh, ipmitool, adb, virsh or any other program prints."""

import asyncio
import errno
import shlex
from dataclasses import dataclass
from typing import Self

from oopswatch.sources.base import Console, Disconnected, LiveStream, Refused
from oopswatch.sources.child import run_child
from oopswatch.sources.descriptor import has_unread, pump
from oopswatch.sources.stream.replay import ReplayFilter

SETTLE_S = 1.0
"""A command is up once it has lasted this long, so that one that fails at once stays down."""

SAVE_S = 5.0
"""How often the end of the output is saved, to know a replay by after kill -9."""

_SHELL_OPERATORS = frozenset({"|", "||", "&&", ";", "&", "<", ">", ">>", "2>&1", "2>/dev/null"})


@dataclass(frozen=True, slots=True)
class CommandSource:
    """A command, started again whenever it ends."""

    command: tuple[str, ...]
    path = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """From words that are quoted as for a shell. Nothing is expanded."""
        try:
            words = shlex.split(text)
        except ValueError:
            raise ValueError("expected a command whose quotes are closed") from None
        if not words or not words[0] or "\0" in text:
            raise ValueError("expected a command")
        if _SHELL_OPERATORS.intersection(shlex.split(text, posix=False)):
            raise ValueError("expected one command: for pipes and redirections, use sh -c '...'")
        return cls(tuple(words))

    @property
    def address(self) -> str:
        return f"exec:{shlex.join(self.command)}"

    async def follow(self, console: Console) -> None:
        stream = await console.live(report_reboots=False)
        output = _Output(console, stream, await console.recall() or "")
        # virsh and ipmitool insist on a terminal, and most programs buffer their output without.
        async with run_child(self.command, on_terminal=True) as (child, fd):
            settling = asyncio.get_running_loop().call_later(SETTLE_S, console.set_state, "up")
            try:
                await output.read(fd)
            finally:
                settling.cancel()
            failure = Disconnected if await child.exit_status() == 0 else Refused
            raise failure(await child.obituary())


class _Output:
    """One run's output on its way to the stream, less any replay of the run before."""

    def __init__(self, console: Console, stream: LiveStream, landmark: str) -> None:
        self._console, self._stream = console, stream
        self._filter = ReplayFilter(bytes.fromhex(landmark))
        self._loop = asyncio.get_running_loop()
        self._release_timer: asyncio.TimerHandle | None = None
        self._save_timer: asyncio.TimerHandle | None = None

    async def read(self, fd: int) -> None:
        """To the end. The input is left open, for the next run may have the rest of a report."""
        self._stream.connect(lambda: self._filter.deadline is not None or has_unread(fd))
        try:
            await pump(fd, self._stream, self._take)
        except OSError as error:
            if error.errno != errno.EIO:  # How a terminal says that its other side has closed.
                raise
        finally:
            self._stream.connect(lambda: False)
            self._release()
            self._save()
        if self._filter.ends_mid_line:
            self._stream.feed(b"\n")

    def _take(self, data: bytes) -> bytes:
        new = self._filter.take(data, self._loop.time())
        if self._release_timer:
            self._release_timer.cancel()
        if self._filter.deadline is not None:
            self._release_timer = self._loop.call_at(self._filter.deadline, self._release)
        elif self._save_timer is None:
            self._save_timer = self._loop.call_later(SAVE_S, self._save)
        return new

    def _release(self) -> None:
        if self._release_timer:
            self._release_timer.cancel()
        self._stream.feed(self._filter.release())

    def _save(self) -> None:
        if self._save_timer:
            self._save_timer.cancel()
        self._save_timer = None
        if landmark := self._filter.landmark:
            self._console.remember(landmark.hex())
