"""A console's latest output, from wherever it is on the disk."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oopswatch.store.consoles.spool import spool_folder

TAIL_BYTES = 64 * 1024
"""About 800 lines: a few screens more than the longest ordinary report."""

_ON_AN_EDGE = "edge:"
_STYLING = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?<!\r)\r++(?=\n|\Z)")


class _Tail(NamedTuple):
    start: int
    data: bytes


def is_elsewhere(source: str) -> bool:
    """Whether this is the console of an edge, which tells its hub of crashes but not of output."""
    return source.startswith(_ON_AN_EDGE)


def last_lines(state: Path, source: str, limit: int) -> list[str]:
    """A console's last lines, without the colours and carriage returns meant for a terminal."""
    return _lines(_read(state, source).data)[-limit:]


def follow(state: Path, source: str) -> Iterator[list[str]]:
    """Each time it is asked, the lines that were finished since; of a flood, the latest."""
    reached = 0
    while True:
        start, data = _read(state, source)
        if reached > start + len(data):  # The file was truncated or replaced.
            reached = 0
        whole = data[: data.rfind(b"\n") + 1]
        yield _lines(whole[max(reached - start, 0) :])
        reached = start + len(whole)


def _lines(data: bytes) -> list[str]:
    text = _STYLING.sub("", data.decode(errors="backslashreplace"))
    return text.removesuffix("\n").split("\n") if text else []


def _read(state: Path, source: str) -> _Tail:
    start, data = _of_file(Path(source)) or _of_spool(spool_folder(state / "spool", source))
    headless = data.find(b"\n") + 1 if len(data) == TAIL_BYTES and start else 0
    return _Tail(start + headless, data[headless:])


def _of_file(path: Path) -> _Tail | None:
    with suppress(OSError, ValueError):
        # Merely opening a serial port resets some boards, and reading a pipe takes its data.
        if path.is_absolute() and path.is_file():
            return _end_of(path, TAIL_BYTES)
    return None


def _of_spool(folder: Path) -> _Tail:
    end, data = 0, b""
    with suppress(OSError, ValueError):  # The oldest segment can go at any moment.
        for segment in sorted(folder.glob("[0-9]*.log"), reverse=True):
            piece = _end_of(segment, TAIL_BYTES - len(data))
            end, data = end or int(segment.stem) + piece.start + len(piece.data), piece.data + data
    return _Tail(end - len(data), data)


def _end_of(path: Path, size: int) -> _Tail:
    with path.open("rb") as file:
        start = file.seek(max(os.fstat(file.fileno()).st_size - size, 0))
        return _Tail(start, file.read(size))
