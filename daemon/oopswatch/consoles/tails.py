"""A console's output, from its log file or its spool, also after the console has gone."""

import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oopswatch.consoles.snapshot import from_json
from oopswatch.consoles.spool import STATUS_FILE, segments_in, spool_folder
from oopswatch.consoles.status import HOST_MARK, ConsoleStatus, named

TAIL_BYTES = 64 * 1024
"""About 800 lines: a few screens more than the longest ordinary report."""

_ON_AN_EDGE = "edge:"
_ROTATED_SUFFIX = re.compile(r"\.[01]|\.old|-[0-9]{8,}")
_STYLING = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?<!\r)\r++(?=\n|\Z)")


class _Tail(NamedTuple):
    start: int
    data: bytes


def retired(state: Path, watched: Sequence[ConsoleStatus]) -> list[ConsoleStatus]:
    """The consoles that are no longer watched and not yet pruned, the latest first."""
    root, found = state / "spool", []
    in_use = {spool_folder(root, each.source) for each in watched}
    for folder in set(root.glob("*")) - in_use:
        with suppress(OSError, ValueError, KeyError, TypeError):  # Pruned or half written.
            found.append(from_json(json.loads((folder / STATUS_FILE).read_bytes())))
    return sorted(found, key=lambda console: console.since, reverse=True)


def find(state: Path, watched: Sequence[ConsoleStatus], name: str) -> ConsoleStatus | None:
    """The watched or retired console with this source or name.

    Only the source of such a console may be read, as a source can be the path of any file.
    """
    if console := named(watched, name) or named(retired(state, watched), name):
        return console
    # A daemon that was killed left no status beside the spool.
    for segment in segments_in(spool_folder(state / "spool", name))[-1:]:
        with suppress(OSError):
            at = segment.stat().st_mtime
            return ConsoleStatus(name=name, source=name, state="gone", since=at, last_output=at)
    return None


def is_elsewhere(source: str) -> bool:
    """Whether this is the console of an edge, which sends its hub crashes but not output."""
    return source.startswith(_ON_AN_EDGE)


def last_lines(state: Path, source: str, limit: int) -> list[str]:
    """A console's last lines, without the colours and carriage returns meant for a terminal."""
    return _lines(_read(state, source).data or _end_of_rotated(source))[-limit:]


def all_bytes(state: Path, source: str) -> Iterator[bytes]:
    """All that is kept of a console, as it was printed, in pieces."""
    source = source.partition(HOST_MARK)[0]
    is_file = _is_log_file(source)
    for path in [Path(source)] if is_file else segments_in(spool_folder(state / "spool", source)):
        with suppress(OSError), path.open("rb") as file:  # The oldest can go at any moment.
            while data := file.read(TAIL_BYTES):
                yield data


def all_lines(state: Path, source: str) -> Iterator[list[str]]:
    """`all_bytes`, as lines like those of `last_lines`."""
    rest = b""
    for data in all_bytes(state, source):
        end = data.rfind(b"\n") + 1 or (len(data) if len(rest) >= TAIL_BYTES else 0)
        if end:
            yield _lines(rest + data[:end])
        rest = data[end:] if end else rest + data
    if rest:
        yield _lines(rest)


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
    tail, source = _Tail(0, b""), source.partition(HOST_MARK)[0]
    with suppress(OSError):
        if _is_log_file(source):
            tail = _end_of(Path(source), TAIL_BYTES)
        else:
            tail = _of_spool(spool_folder(state / "spool", source))
    return _from_first_whole_line(tail)


def _from_first_whole_line(tail: _Tail) -> _Tail:
    cut = tail.data.find(b"\n") + 1 if len(tail.data) == TAIL_BYTES and tail.start else 0
    return _Tail(tail.start + cut, tail.data[cut:])


def _is_log_file(source: str) -> bool:
    # Merely opening a serial port resets some boards, and reading a pipe takes its data.
    return source.startswith("/") and os.path.isfile(source)  # noqa: PTH113 (it never raises)


def _end_of_rotated(source: str) -> bytes:
    """The end of the file that an empty or missing log was last rotated to, if there is one."""
    if source.startswith("/"):
        log = Path(source)
        with suppress(OSError, ValueError):
            rotated = (
                path
                for path in log.parent.glob(f"{glob.escape(log.name)}*")
                if _ROTATED_SUFFIX.fullmatch(path.name, len(log.name)) and path.is_file()
            )
            latest = max(rotated, key=lambda path: path.stat().st_mtime)
            return _from_first_whole_line(_end_of(latest, TAIL_BYTES)).data
    return b""


def _of_spool(folder: Path) -> _Tail:
    end, data = 0, b""
    with suppress(OSError):  # The oldest segment can go at any moment.
        for segment in reversed(segments_in(folder)):
            piece = _end_of(segment, TAIL_BYTES - len(data))
            end, data = end or int(segment.stem) + piece.start + len(piece.data), piece.data + data
    return _Tail(end - len(data), data)


def _end_of(path: Path, size: int) -> _Tail:
    with path.open("rb") as file:
        start = file.seek(max(os.fstat(file.fileno()).st_size - size, 0))
        return _Tail(start, file.read(size))
