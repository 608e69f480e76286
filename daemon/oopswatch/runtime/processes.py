"""Runs a program in a process group that outlives neither its block nor the daemon."""

import asyncio
import fcntl
import os
import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from subprocess import PIPE, STDOUT
from typing import cast

EXIT_WAIT_S = 0.75
"""From SIGTERM to SIGKILL: time to log out of a BMC. Twice this is within the daemon's stop."""

TAIL_BYTES = 32_768
"""More than is ever shown, so that a secret which the shown part cuts in two is still found."""


class ProcessGroup(asyncio.SubprocessProtocol):
    """A running program.

    Unlike asyncio's own `Process`, it sees the program exit while a child holds the output open.
    """

    def __init__(self, name: str) -> None:
        self.name, self._tail = name, b""
        self.exited, self._closed = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._tail = (self._tail + data)[-TAIL_BYTES:]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    @property
    def output(self) -> str:
        """The end of its standard error, and of its standard output unless that goes elsewhere."""
        return self._tail.decode(errors="replace")

    @property
    def status(self) -> int | None:
        """Its exit status, or the negated signal that killed it; None while it runs."""
        return self._transport.get_returncode()

    async def exit_status(self) -> int | None:
        """`status`, after waiting a moment for it and for the last output."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._closed.wait(), EXIT_WAIT_S)
        return self.status

    def write_input(self, data: bytes) -> None:
        """Give it all of its input, which it need not read."""
        stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        if not stdin.is_closing():
            stdin.write(data)
            stdin.close()

    def _kill_when_closed(self, pipe: int) -> None:
        """Have the kernel kill the group when this pipe, which the group inherited, has no writer.

        The daemon is the only writer, so this works even when the daemon gets SIGKILL.
        PR_SET_PDEATHSIG would reach the program, but not its children.
        """
        with suppress(ProcessLookupError):  # A quick one has ended already.
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -self._transport.get_pid())
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)

    async def _stop(self) -> None:
        try:
            for number in (signal.SIGTERM, signal.SIGKILL):
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._transport.get_pid(), number)
                await self.exit_status()
        finally:
            self._transport.close()


@asynccontextmanager
async def run_in_group(
    command: Sequence[str], environment: Mapping[str, str], stdin: int = PIPE, stdout: int = PIPE
) -> AsyncIterator[ProcessGroup]:
    """Run a command with no shell during the block. Raises OSError if it cannot be started."""
    with ExitStack() as stack:
        inherited, held = os.pipe()
        for fd in (inherited, held):
            stack.callback(os.close, fd)
        _, group = await asyncio.get_running_loop().subprocess_exec(
            lambda: ProcessGroup(command[0]),
            *command,
            stdin=stdin,
            stdout=stdout,
            stderr=STDOUT if stdout == PIPE else PIPE,
            env=environment,
            start_new_session=True,  # With no controlling terminal, a password prompt fails.
            pass_fds=[inherited],
        )
        try:
            group._kill_when_closed(inherited)
            yield group
        finally:
            await group._stop()
