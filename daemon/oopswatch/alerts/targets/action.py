"""Running a command for an alert. `delivery` decides whether it may run."""

import os

from oopswatch.alerts.formats import FORMATS
from oopswatch.alerts.message import Request
from oopswatch.alerts.outcome import AttemptResult, Outcome
from oopswatch.alerts.settings import ActionSettings
from oopswatch.alerts.substitution import fill_argument, values_for
from oopswatch.alerts.text import redacted
from oopswatch.runtime.clock import Clock
from oopswatch.runtime.processes import run_in_group
from oopswatch.store import Pending
from oopswatch.text import printable

MAX_OUTPUT_CHARS = 2_000
"""How much of the end of its output is stored."""

INHERITED_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR")
"""Any other variable of the daemon's may hold a secret."""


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
        settings, values = self._settings, values_for(pending)
        command = [fill_argument(argument, values) for argument in settings.command]
        record = FORMATS["json"].body(Request(pending.id, pending.alert, now))
        try:
            async with run_in_group(command, self._environment) as process:
                process.write_input(record + b"\n")
                await self._clock.sleep(settings.timeout_s, until=process.exited)
                status = process.status
        except OSError as error:
            return Outcome(self._failure, f"cannot run {command[0]}: {error.strerror}")
        text = redacted(process.output, settings.environment.values())
        output = printable(text.replace("\r\n", "\n").strip(), keep="\n\t")[-MAX_OUTPUT_CHARS:]
        if status is None:
            reason = f"timed out after {settings.timeout_s:g} s"
        else:
            reason = f"exit status {status}" if status >= 0 else f"killed by signal {-status}"
        return Outcome(
            AttemptResult.DELIVERED if status == 0 else self._failure, reason, output=output
        )
