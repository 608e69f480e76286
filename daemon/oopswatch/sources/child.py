"""Runs a program for a source, which reads its output from a descriptor."""

import os
import tty
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from subprocess import DEVNULL

from oopswatch.runtime.processes import ProcessGroup, run_in_group
from oopswatch.sources.base import Refused

SHOWN_STDERR_CHARACTERS = 300

_PRIVATE_VARIABLES = ("OOPSWATCH_", "NOTIFY_SOCKET", "WATCHDOG_")


@asynccontextmanager
async def run_child(
    command: Sequence[str], *, on_terminal: bool = False, environment: Mapping[str, str] = {}
) -> AsyncIterator[tuple[ProcessGroup, int]]:
    """Run `command` during the block. Yields the process and its non-blocking output."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(_PRIVATE_VARIABLES)
    }
    variables = {**inherited, "TERM": "dumb", "PAGER": "cat", **environment}
    ours, theirs = os.openpty() if on_terminal else os.pipe()
    async with AsyncExitStack() as stack:
        stack.callback(os.close, ours)
        try:
            os.set_blocking(ours, False)
            if on_terminal:
                tty.setraw(theirs)
            running = run_in_group(command, variables, theirs if on_terminal else DEVNULL, theirs)
            process = await stack.enter_async_context(running)
        except OSError as error:
            raise Refused(f"Cannot run {command[0]}: {error.strerror}") from error
        finally:
            os.close(theirs)
        yield process, ours


async def describe_exit(process: ProcessGroup) -> str:
    """A sentence on how a program ended, for the operator."""
    if (status := await process.exit_status()) is None:
        how = "closed its output"
    else:
        how = f"exited with status {status}" if status >= 0 else f"died of signal {-status}"
    stderr = " ".join(process.output.split())[-SHOWN_STDERR_CHARACTERS:]
    return f"{process.name} {how}: {stderr}" if stderr else f"{process.name} {how}"
