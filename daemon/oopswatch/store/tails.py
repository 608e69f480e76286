"""A console's latest output, from wherever it is on the disk."""

import os
import re
from contextlib import suppress
from pathlib import Path

from oopswatch.store.spool import spool_folder

TAIL_BYTES = 64 * 1024
"""About 800 lines: a few screens more than the longest ordinary report."""

_STYLING = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\r+(?=\n|\Z)")


def last_lines(state: Path, source: str, limit: int) -> list[str]:
    """A console's last lines, without the colours and carriage returns meant for a terminal."""
    data = _end_of_file(Path(source)) or _end_of_spool(spool_folder(state / "spool", source))
    lines = _STYLING.sub("", data.decode(errors="backslashreplace")).split("\n")
    if not lines[-1]:
        lines.pop()
    if len(data) >= TAIL_BYTES and len(lines) > 1:
        del lines[0]  # It has lost its start.
    return lines[-limit:]


def _end_of_file(path: Path) -> bytes:
    with suppress(OSError, ValueError):
        # Merely opening a serial port resets some boards, and reading a pipe takes its data.
        if path.is_absolute() and path.is_file():
            return _end_of(path, TAIL_BYTES)
    return b""


def _end_of_spool(folder: Path) -> bytes:
    data = b""
    with suppress(OSError):  # The oldest segment can go at any moment.
        for segment in sorted(folder.glob("*.log"), reverse=True):
            data = _end_of(segment, TAIL_BYTES - len(data)) + data
    return data


def _end_of(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - size, 0))
        return file.read(size)
