"""`exec:` consoles: what ssh, ipmitool, adb, virsh or any other program prints.

A restarted `dmesg -w` or `kubectl logs` prints its history again, which the parser recognises.
"""

import asyncio
import errno
import shlex
from typing import Self

from oopswatch.runtime.tasks import in_background
from oopswatch.sources.base import Console, Disconnected, Refused
from oopswatch.sources.child import describe_exit, run_child
from oopswatch.sources.descriptor import has_unread, pump

SETTLE_S = 1.0
"""A command is not up before it has lasted this long, so one that fails at once stays down."""

_SHELL_OPERATORS = frozenset({"|", "||", "&&", ";", "&", "<", ">", ">>", "2>&1", "2>/dev/null"})

_FAILED = "failed"
"""The saved state after a failure, until the command is up again."""


class CommandSource:
    """A command, started again whenever it ends."""

    path = None

    def __init__(self, command: tuple[str, ...]) -> None:
        self.command = command
        self.address = f"exec:{shlex.join(command)}"
        self._has_run = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse words that are quoted as for a shell. Nothing is expanded."""
        try:
            words = shlex.split(text)
        except ValueError:
            raise ValueError("expected a command whose quotes are closed") from None
        if not words or not words[0] or "\0" in text:
            raise ValueError("expected a command")
        if _SHELL_OPERATORS.intersection(shlex.split(text, posix=False)):
            raise ValueError("expected one command: for pipes and redirections, use sh -c '...'")
        return cls(tuple(words))

    async def follow(self, console: Console) -> None:
        stream, has_begun = await console.live(), asyncio.Event()
        has_failed = await console.load_state() == _FAILED
        if has_failed and not self._has_run:
            console.set_state("down", "Its last run failed, and it has printed nothing since")
        self._has_run = True

        def note_output(data: bytes) -> bytes:
            if data and not has_begun.is_set():
                has_begun.set()
                stream.reconnected()
            return data

        # virsh and ipmitool insist on a terminal, and most programs buffer their output without.
        async with run_child(self.command, on_terminal=True) as (process, fd):
            async with in_background(_mark_up(console, has_begun if has_failed else None)):
                try:
                    with stream.connected(lambda: has_unread(fd)):
                        await pump(fd, stream, console.clock, note_output)
                except OSError as error:
                    if error.errno != errno.EIO:  # How a terminal says that its other side is gone.
                        raise
            has_failed = await process.exit_status() != 0
            console.save_state(_FAILED if has_failed else "")
            raise (Refused if has_failed else Disconnected)(await describe_exit(process))


async def _mark_up(console: Console, output: asyncio.Event | None) -> None:
    """After a failure, running is no sign of health: ssh hangs on a dead board, silently."""
    if output:
        await output.wait()
    await console.clock.sleep(SETTLE_S)
    console.set_state("up")
    console.save_state("")
