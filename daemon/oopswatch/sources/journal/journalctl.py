"""Runs journalctl, and words its failures."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager

from oopswatch.runtime.processes import ProcessGroup
from oopswatch.sources.base import Refused
from oopswatch.sources.child import describe_exit, run_child
from oopswatch.sources.descriptor import until_readable

READ_BYTES = 64 * 1024

MAX_LINE_BYTES = 256 * 1024
"""journalctl gives null for a field of over 4 kB, but a field can be repeated."""

_ENVIRONMENT = {"SYSTEMD_COLORS": "0", "SYSTEMD_LOG_LEVEL": "info", "SYSTEMD_LOG_TARGET": "console"}
"""Inherited values could colour the JSON, even in a pipe, or hide the hints that are read here."""

_NOT_PERMITTED = (
    "Not permitted to read the whole journal; reading it takes root or the group systemd-journal"
)
_REASONS = {
    "not seeing messages": _NOT_PERMITTED,
    "permission": _NOT_PERMITTED,
    "no journal files": "No journal files were found",
    "insufficient watch descriptors": (
        "journalctl cannot watch the journal: raise the sysctl fs.inotify.max_user_instances"
    ),
}
"""What journalctl says on standard error when it cannot see every entry, often with status 0."""


def run(arguments: Sequence[str]) -> AbstractAsyncContextManager[tuple[ProcessGroup, int]]:
    """Run journalctl during the block. Yields the process and the descriptor of its output."""
    return run_child(["journalctl", *arguments], environment=_ENVIRONMENT)


async def read_lines(fd: int) -> AsyncIterator[list[bytes]]:
    """The whole lines of each read, until the end. A line that is too long loses its start."""
    rest = b""
    while True:
        await until_readable(fd)
        if not (data := os.read(fd, READ_BYTES)):
            return
        *lines, rest = (rest[-MAX_LINE_BYTES:] + data).split(b"\n")
        yield lines


async def query(arguments: Sequence[str], max_lines: int = 1) -> list[bytes]:
    """The first lines that journalctl prints. Raises if it fails, or says that it lacks access.

    `--output=json` implies `--quiet`, so a query in that format says nothing about access.
    """
    found: list[bytes] = []
    async with run(arguments) as (process, fd):
        async for lines in read_lines(fd):
            found += lines[: max_lines - len(found)]
        await check(process)
    return found


async def check(process: ProcessGroup) -> None:
    """Raise unless a journalctl whose output has ended has shown all that there is."""
    if await process.exit_status() != 0 or _known_reason(process):
        raise await failure(process)


async def failure(process: ProcessGroup) -> Refused:
    """The error for a journalctl that has ended."""
    described = await describe_exit(process)
    return Refused(_known_reason(process) or described)


def _known_reason(process: ProcessGroup) -> str | None:
    said = " ".join(process.output.lower().split())
    return next((reason for phrase, reason in _REASONS.items() if phrase in said), None)
