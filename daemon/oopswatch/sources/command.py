"""`exec:` consoles: what ssh, ipmitool, adb, virsh or any other program prints."""

import asyncio
import errno
import shlex
from dataclasses import dataclass
from typing import Self

from oopswatch.sources.base import Console, Disconnected, LiveStream, Refused
from oopswatch.sources.child import run_child
from oopswatch.sources.descriptor import has_unread, pump

SETTLE_S = 1.0
"""A command is up once it has lasted this long, so that one that fails at once stays down."""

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
        # virsh and ipmitool insist on a terminal, and most programs buffer their output without.
        async with run_child(self.command, on_terminal=True) as (child, fd):
            settling = asyncio.get_running_loop().call_later(SETTLE_S, console.set_state, "up")
            try:
                await _read_terminal(fd, stream)
            finally:
                settling.cancel()
            failure = Disconnected if await child.exit_status() == 0 else Refused
            raise failure(await child.obituary())


async def _read_terminal(fd: int, stream: LiveStream) -> None:
    """The input is left open afterwards, so that the parser knows a replayed `dmesg` for one."""
    last_byte = b"\n"

    def note_end(data: bytes) -> bytes:
        nonlocal last_byte
        last_byte = data[-1:] or last_byte
        return data

    stream.connect(lambda: has_unread(fd))
    try:
        await pump(fd, stream, note_end)
    except OSError as error:
        if error.errno != errno.EIO:  # How a terminal says that its other side has closed.
            raise
    finally:
        stream.connect(lambda: False)
    if last_byte != b"\n":
        stream.feed(b"\n")
