"""The files that paths stand for, and those among them that are left out."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

STDIN = "-"

_NO_LOGS = re.compile(r"/(?:\.git|__MACOSX)(?:/|$)")
_SYZKALLER = re.compile(
    r"(?P<crash>.*/(?:crashes/[0-9a-f]{6,}|[0-9a-f]{40}))/"
    r"(?:(?:log|report)(?P<number>\d+)|(?P<repro>repro(?:\d+|\.log|\.report))|description)"
)


class Unread(NamedTuple):
    """A file that was not read, or not to its end."""

    name: str
    reason: str
    is_skipped: bool = False
    """True if it is no log, so that no crash can have been missed."""


OnUnread = Callable[[Unread], None]


class File(NamedTuple):
    """A file to read."""

    path: str
    is_named: bool = True
    """False for one that was found in a folder, which need not be a log."""

    @property
    def size(self) -> int | None:
        """In bytes; None for a pipe."""
        try:
            status = os.fstat(0) if self.path == STDIN else Path(self.path).stat()
        except OSError:
            return 0
        return status.st_size if stat.S_ISREG(status.st_mode) else None


def find_files(paths: Iterable[str], on_unread: OnUnread) -> Iterator[File]:
    """Yield each path, with a folder replaced by the files below it: sorted, and each once."""
    for path in paths:
        if path != STDIN and os.path.isdir(path):  # noqa: PTH112 - Path.is_dir can raise
            yield from _files_at(path, set(), LeftOut(), on_unread)
        else:
            yield File(path)


class LeftOut:
    """Tells by their paths which files of one folder or archive are not read."""

    def __init__(self) -> None:
        self._read: set[tuple[str, str | None]] = set()

    def why(self, path: str) -> str | None:
        """The reason for leaving the next file out, if there is one."""
        if _NO_LOGS.search(f"/{path}"):
            return "git's or macOS's own"
        if not (found := _SYZKALLER.fullmatch(f"/{path}")):
            return None
        # syzkaller keeps a crash as a log, a report and a reproduction. The first one is read.
        crash, number = found["crash"], found["number"]
        if (crash, number) in self._read or not (number or found["repro"]):
            return "syzkaller's copy of a crash"
        self._read |= {(crash, number), (crash, None)}
        return None


def _files_at(
    path: str, seen: set[tuple[int, int]], left_out: LeftOut, on_unread: OnUnread
) -> Iterator[File]:
    try:
        status = Path(path).stat()
        is_folder = stat.S_ISDIR(status.st_mode)
        reason = left_out.why(os.path.abspath(path)) if seen else None  # noqa: PTH100
        if (status.st_dev, status.st_ino) in seen:
            reason = "a link to what was read"
        elif not (is_folder or stat.S_ISREG(status.st_mode)):
            reason = "a socket, pipe or device"
        entries = list(os.scandir(path)) if is_folder and not reason else []
    except OSError as error:
        on_unread(Unread(path, error.strerror or str(error)))
        return
    if reason:
        on_unread(Unread(path, reason, is_skipped=True))
        return
    seen.add((status.st_dev, status.st_ino))
    if not is_folder:
        yield File(path, is_named=False)
    for entry in sorted(entries, key=lambda each: (each.is_symlink(), each.name)):
        yield from _files_at(entry.path, seen, left_out, on_unread)
