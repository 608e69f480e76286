"""Runs a program for a source, and ends it when the source stops."""

import asyncio
import os
import signal
import tty
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

from oopswatch.sources.base import Refused

EXIT_WAIT_S = 0.75
"""Time to log out of a BMC. Twice this is within the time that the daemon has for stopping."""

MAX_STDERR_BYTES = 4096
SHOWN_STDERR_CHARACTERS = 300

_PRIVATE_VARIABLES = ("OOPSWATCH_", "NOTIFY_SOCKET", "WATCHDOG_")


class ChildProcess:
    """A running program."""

    def __init__(self, name: str, process: Process) -> None:
        self._name, self._process = name, process
        self._stderr_tail = b""
        self._stderr_closed = asyncio.Event()

    @property
    def stderr(self) -> str:
        """The end of what it wrote to standard error, on one line."""
        return " ".join(self._stderr_tail.decode(errors="replace").split())

    async def exit_status(self) -> int | None:
        """Wait a moment for the exit status. None if the program is still running."""
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_WAIT_S):
                await self._process.wait()
                await self._stderr_closed.wait()
        return self._process.returncode

    async def describe_exit(self) -> str:
        """A sentence on how the program ended, for the operator."""
        status = await self.exit_status()
        if status is None:
            how = "closed its output"
        else:
            how = f"exited with status {status}" if status >= 0 else f"died of signal {-status}"
        stderr = self.stderr[-SHOWN_STDERR_CHARACTERS:]
        return f"{self._name} {how}: {stderr}" if stderr else f"{self._name} {how}"

    async def stop(self) -> None:
        """End the program's process group, with SIGTERM and then SIGKILL."""
        try:
            self._signal(signal.SIGTERM)
            await self.exit_status()
        finally:
            self._signal(signal.SIGKILL)
        await self.exit_status()

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    async def read_stderr(self) -> None:
        """Collect standard error until it is closed."""
        assert self._process.stderr
        while data := await self._process.stderr.read(64 * 1024):
            self._stderr_tail = (self._stderr_tail + data)[-MAX_STDERR_BYTES:]
        self._stderr_closed.set()


@asynccontextmanager
async def run_child(
    command: Sequence[str], *, on_terminal: bool = False, environment: Mapping[str, str] = {}
) -> AsyncIterator[tuple[ChildProcess, int]]:
    """Run `command` during the block. Yields the process and its non-blocking output."""
    ours, theirs = os.openpty() if on_terminal else os.pipe()
    try:
        try:
            os.set_blocking(ours, False)
            if on_terminal:
                tty.setraw(theirs)
            child = await _spawn(command, environment, theirs if on_terminal else DEVNULL, theirs)
        finally:
            os.close(theirs)
        stderr_reader = asyncio.create_task(child.read_stderr())
        try:
            yield child, ours
        finally:
            try:
                await child.stop()
            finally:
                if not stderr_reader.cancel():
                    stderr_reader.result()  # If it failed, so does this run of the source.
    finally:
        os.close(ours)


async def _spawn(
    command: Sequence[str], environment: Mapping[str, str], stdin: int, stdout: int
) -> ChildProcess:
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(_PRIVATE_VARIABLES)
    }
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=stdin,
            stdout=stdout,
            stderr=PIPE,
            env={**inherited, "TERM": "dumb", "PAGER": "cat", **environment},
            start_new_session=True,  # With no controlling terminal, a password prompt fails.
        )
    except OSError as error:
        raise Refused(f"Cannot run {command[0]}: {error.strerror}") from error
    return ChildProcess(command[0], process)
