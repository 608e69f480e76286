"""The files that paths stand for, and those among them that are left out."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from oopswatch.text import counted, listed

STDIN = "-"

_LEFT_OUT = {
    "a copy of what syzkaller's logs hold": re.compile(
        r"/(?:crashes/[0-9a-f]{6,}|[0-9a-f]{40})/(?:description|report\d*|repro[^/]*|title-stat)$"
    ),
    "git's or macOS's own": re.compile(r"/(?:\.git|__MACOSX)(?:/|$)"),
}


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
            yield from _files_at(path, set(), on_unread)
        else:
            yield File(path)


def why_left_out(path: str) -> str | None:
    """Why a file in a folder or an archive is not read, if its path alone tells."""
    return next((why for why, pattern in _LEFT_OUT.items() if pattern.search(f"/{path}")), None)


def skipped_in(unread: Iterable[Unread]) -> list[str]:
    """A sentence for each reason for which files were skipped."""
    names = defaultdict(list)
    for name, reason, _ in (each for each in unread if each.is_skipped):
        names[reason].append(name)
    return [
        f"Skipped {counted(len(found), 'file')} as {reason}: {listed(found)}"
        for reason, found in names.items()
    ]


def _files_at(path: str, seen: set[tuple[int, int]], on_unread: OnUnread) -> Iterator[File]:
    try:
        status = Path(path).stat()
        is_folder = stat.S_ISDIR(status.st_mode)
        reason = why_left_out(os.path.abspath(path)) if seen else None  # noqa: PTH100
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
        yield from _files_at(entry.path, seen, on_unread)
