"""A program that a source runs, and that never outlives the source."""

import asyncio
import os
import signal
import tty
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from oopswatch.sources.base import Refused

EXIT_WAIT_S = 0.75
"""Time to log out of a BMC. Twice this is within the time that the daemon has for stopping."""

MAX_COMPLAINT_BYTES = 300

_PRIVATE_VARIABLES = ("OOPSWATCH_", "NOTIFY_SOCKET", "WATCHDOG_")


class Child:
    """A running program."""

    def __init__(self, name: str, process: Process) -> None:
        self._name, self._process = name, process
        self._stderr_tail = b""
        self._stderr_reader = asyncio.create_task(self._read_stderr())

    @property
    def complaint(self) -> str:
        """The last that it wrote to standard error, on one line."""
        return " ".join(self._stderr_tail.decode(errors="replace").split())

    async def exit_status(self) -> int | None:
        """Wait a moment for it to end. None if it runs on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_WAIT_S):
                await self._process.wait()
                await asyncio.shield(self._stderr_reader)
        return self._process.returncode

    async def obituary(self) -> str:
        """How it ended, for the operator."""
        status = await self.exit_status()
        if status is None:
            how = "closed its output"
        else:
            how = f"exited with status {status}" if status >= 0 else f"died of signal {-status}"
        return ": ".join(filter(None, (f"{self._name} {how}", self.complaint)))

    async def stop(self) -> None:
        """End it, and whatever it started."""
        try:
            self._signal(signal.SIGTERM)
            await self.exit_status()
        finally:
            self._signal(signal.SIGKILL)
        await self.exit_status()

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    async def _read_stderr(self) -> None:
        assert self._process.stderr
        while data := await self._process.stderr.read(64 * 1024):
            self._stderr_tail = (self._stderr_tail + data)[-MAX_COMPLAINT_BYTES:]


@asynccontextmanager
async def run_child(
    command: Sequence[str], *, on_terminal: bool = False
) -> AsyncIterator[tuple[Child, int]]:
    """Run `command` during the block. Gives it, and a non-blocking descriptor of its output."""
    ours, theirs = os.openpty() if on_terminal else os.pipe()
    try:
        try:
            os.set_blocking(ours, False)
            if on_terminal:
                tty.setraw(theirs)
            child = await _spawn(command, stdin=theirs if on_terminal else DEVNULL, stdout=theirs)
        finally:
            os.close(theirs)
        try:
            yield child, ours
        finally:
            await child.stop()
    finally:
        os.close(ours)


async def _spawn(command: Sequence[str], stdin: int, stdout: int) -> Child:
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(_PRIVATE_VARIABLES)
    }
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=stdin,
            stdout=stdout,
            stderr=PIPE,
            env={**environment, "TERM": "dumb", "PAGER": "cat"},
            start_new_session=True,  # With no controlling terminal, a password prompt fails.
        )
    except OSError as error:
        raise Refused(f"Cannot run {command[0]}: {error.strerror}") from error
    return Child(command[0], process)
