"""Running a command for an alert. `delivery` decides whether it may run."""

import asyncio
import os
import signal
from contextlib import suppress
from subprocess import STDOUT

from oopswatch.alerts import placeholders
from oopswatch.alerts.formats import FORMATS
from oopswatch.alerts.message import Request
from oopswatch.alerts.outcome import Outcome, Verdict
from oopswatch.alerts.settings import ActionSettings
from oopswatch.alerts.text import redacted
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


class _Run(asyncio.SubprocessProtocol):
    """Keeps the end of a process's output. Its exit is seen even if a child holds the pipe open."""

    def __init__(self) -> None:
        self.tail = b""
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.tail = (self.tail + data)[-_TAIL_BYTES:]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


class Action:
    """Runs a command with no shell, and with the alert's JSON on its standard input."""

    def __init__(self, settings: ActionSettings) -> None:
        self._settings = settings
        self._failure = Verdict.RETRY if settings.retry else Verdict.REFUSED
        inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        own = {name: value.get_secret_value() for name, value in settings.environment.items()}
        self._environment = inherited | own

    async def aclose(self) -> None:
        """Nothing is held between runs."""

    async def send(self, pending: Pending, now: float) -> Outcome:
        """Run the command once. Nothing in its process group outlives the call."""
        settings, values = self._settings, placeholders.values_for(pending)
        command = [placeholders.fill(argument, values) for argument in settings.command]
        record = FORMATS["json"].body(Request(pending.id, pending.alert, now))
        try:
            process, run = await asyncio.get_running_loop().subprocess_exec(
                _Run, *command, stderr=STDOUT, env=self._environment, start_new_session=True
            )
        except OSError as error:
            return Outcome(self._failure, f"cannot run {command[0]}: {error.strerror}")
        is_on_time = await _finish(process, run, record + b"\n", settings.timeout_s)
        text = redacted(run.tail.decode(errors="replace"), settings.environment.values())
        output = printable(text.replace("\r\n", "\n").strip(), keep="\n\t")[-MAX_OUTPUT_CHARS:]
        status = process.get_returncode()
        if status is None or not is_on_time:
            return Outcome(
                self._failure, f"timed out after {settings.timeout_s:g} s", output=output
            )
        reason = f"exit status {status}" if status >= 0 else f"killed by signal {-status}"
        return Outcome(self._failure if status else Verdict.DELIVERED, reason, output=output)


async def _finish(
    process: asyncio.SubprocessTransport, run: _Run, data: bytes, timeout_s: float
) -> bool:
    """Give the process its input, and end its group. Returns whether it exited by itself."""
    stdin: asyncio.WriteTransport = process.get_pipe_transport(0)  # type: ignore[assignment]
    try:
        if not stdin.is_closing():
            stdin.write(data)
            stdin.close()
        if not (is_on_time := await _is_set_within(run.exited, timeout_s)):
            _signal_group(process, signal.SIGTERM)
            await _is_set_within(run.exited, EXIT_WAIT_S)
        return is_on_time
    finally:
        _signal_group(process, signal.SIGKILL)
        await _is_set_within(run.closed, EXIT_WAIT_S)
        process.close()


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _signal_group(process: asyncio.SubprocessTransport, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.get_pid(), number)
