"""Runs journalctl."""

import os
from collections.abc import AsyncIterator, Sequence

from oopswatch.sources.base import Refused
from oopswatch.sources.child import run_child
from oopswatch.sources.readable import until_readable

READ_BYTES = 64 * 1024

MAX_LINE_BYTES = 256 * 1024
"""journalctl gives null for a field of over 4 kB, but a field can be repeated."""

_PERMISSION_HINT = "; reading it takes root or the group systemd-journal"


async def read_lines(fd: int) -> AsyncIterator[list[bytes]]:
    """The whole lines of each read, until the end. One that is too long loses its start."""
    rest = b""
    while True:
        await until_readable(fd)
        if not (data := os.read(fd, READ_BYTES)):
            return
        *lines, rest = (rest[-MAX_LINE_BYTES:] + data).split(b"\n")
        yield lines


async def query(arguments: Sequence[str], max_lines: int) -> list[bytes]:
    """The first lines that journalctl prints."""
    found: list[bytes] = []
    async with run_child(["journalctl", *arguments]) as (child, fd):
        async for lines in read_lines(fd):
            found += lines[: max_lines - len(found)]
        # Lacking permission, it may print a hint and then succeed with what little it can see.
        status = await child.exit_status()
        if "permission" in child.complaint.lower() or "not seeing" in child.complaint:
            raise Refused(f"Not permitted to read the whole journal{_PERMISSION_HINT}")
        if status != 0:
            raise Refused(await child.obituary())
        if "No journal files" in child.complaint:
            raise Refused("No journal files were found")
    return found
