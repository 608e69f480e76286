"""Running a command for an alert. `delivery` decides whether it may run."""

import asyncio
import fcntl
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from subprocess import STDOUT
from typing import cast

from oopswatch.alerts import placeholders
from oopswatch.alerts.formats import FORMATS
from oopswatch.alerts.message import Request
from oopswatch.alerts.outcome import AttemptResult, Outcome
from oopswatch.alerts.settings import ActionSettings
from oopswatch.alerts.text import redacted
from oopswatch.runtime.clock import Clock
from oopswatch.store.alerting.outbox import Pending
from oopswatch.text import printable

MAX_OUTPUT_CHARS = 2_000
"""How much of the end of its output is stored."""

_TAIL_BYTES = 32_768
"""More than is stored, so that a secret which the stored part cuts in two is still recognised."""

EXIT_WAIT_S = 1.0
"""From SIGTERM to SIGKILL, and from there to giving up on the rest of the output."""

INHERITED_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR")
"""Any other variable of the daemon's may hold a secret."""


class _Process(asyncio.SubprocessProtocol):
    """A command and its process group.

    Unlike asyncio's own `Process`, it sees the command exit while a child holds the output open.
    """

    def __init__(self) -> None:
        self.tail = b""
        self._exited, self._closed = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.tail = (self.tail + data)[-_TAIL_BYTES:]

    def process_exited(self) -> None:
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    def write_input(self, data: bytes) -> None:
        """Give the command all of its input, which it need not read."""
        stdin = cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
        if not stdin.is_closing():
            stdin.write(data)
            stdin.close()

    def kill_when_closed(self, pipe: int) -> None:
        """Have the kernel kill the group when this pipe, which the group inherited, has no writer.

        The daemon is the only writer, so this works even when the daemon gets SIGKILL.
        PR_SET_PDEATHSIG would reach the command, but not its children.
        """
        with suppress(ProcessLookupError):  # A quick command has ended already.
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -self._transport.get_pid())
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)

    async def wait(self, timeout_s: float) -> int | None:
        """The exit status; None if the time ran out, and the group was sent SIGTERM."""
        await Clock().sleep(timeout_s, until=self._exited)
        if (status := self._transport.get_returncode()) is None:
            self._signal(signal.SIGTERM)
            await Clock().sleep(EXIT_WAIT_S, until=self._exited)
        return status

    async def kill(self) -> None:
        """Kill what is left of the group, and read the rest of its output."""
        self._signal(signal.SIGKILL)
        await Clock().sleep(EXIT_WAIT_S, until=self._closed)
        self._transport.close()

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), number)


class ActionTarget:
    """Runs a command with no shell, and with the alert's JSON on its standard input."""

    def __init__(self, settings: ActionSettings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._failure = AttemptResult.RETRY if settings.retry else AttemptResult.REFUSED
        inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        own = {name: value.get_secret_value() for name, value in settings.environment.items()}
        self._environment = inherited | own

    async def aclose(self) -> None:
        """Nothing is held between runs."""

    async def send(self, pending: Pending, now: float) -> Outcome:
        """Run the command once. Nothing in its process group outlives the call."""
        settings, values = self._settings, placeholders.values_for(pending)
        command = [placeholders.fill_argument(argument, values) for argument in settings.command]
        record = FORMATS["json"].body(Request(pending.id, pending.alert, now))
        try:
            async with _running(command, self._environment) as process:
                process.write_input(record + b"\n")
                status = await process.wait(settings.timeout_s)
        except OSError as error:
            return Outcome(self._failure, f"cannot run {command[0]}: {error.strerror}")
        text = redacted(process.tail.decode(errors="replace"), settings.environment.values())
        output = printable(text.replace("\r\n", "\n").strip(), keep="\n\t")[-MAX_OUTPUT_CHARS:]
        if status is None:
            reason = f"timed out after {settings.timeout_s:g} s"
        else:
            reason = f"exit status {status}" if status >= 0 else f"killed by signal {-status}"
        return Outcome(
            AttemptResult.DELIVERED if status == 0 else self._failure, reason, output=output
        )


@asynccontextmanager
async def _running(command: list[str], environment: dict[str, str]) -> AsyncIterator[_Process]:
    """Run a command in a process group that ends with the block, or with the daemon."""
    inherited, held = os.pipe()
    try:
        _, process = await asyncio.get_running_loop().subprocess_exec(
            _Process,
            *command,
            stderr=STDOUT,
            env=environment,
            start_new_session=True,
            pass_fds=[inherited],
        )
        try:
            process.kill_when_closed(inherited)
            yield process
        finally:
            await process.kill()
    finally:
        os.close(inherited)
        os.close(held)
