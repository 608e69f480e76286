"""A bare path: a log file, or else a FIFO, terminal or socket, whichever is found there."""

import stat
from pathlib import Path

from oopswatch.sources.base import Console, Refused, SourceError
from oopswatch.sources.file.follower import FileFollower
from oopswatch.sources.file.logfile import COMPRESSED, is_compressed
from oopswatch.sources.file.renames import RenameTracker
from oopswatch.sources.stream.pipes import follow_pipe
from oopswatch.sources.stream.serial_port import SerialSource
from oopswatch.sources.stream.sockets import UnixSource
from oopswatch.sources.threads import in_thread


class PathSource:
    """Follows a path in the way that suits the type of file found there."""

    def __init__(self, path: Path, renames: RenameTracker) -> None:
        self.path = path
        self.address = str(path)
        self._follower: FileFollower | None = None
        self._renames = renames
        self._was_absent = False

    async def follow(self, console: Console) -> None:
        try:
            await self._follow(console, await self._mode(console))
        except FileNotFoundError:
            self._was_absent = True
            raise

    async def _mode(self, console: Console) -> int:
        try:
            return (await in_thread(self.path.stat)).st_mode
        except FileNotFoundError:
            # The bookmark of a file deleted while the daemon was down may hold an open report.
            is_first_look = not self._was_absent and not self._follower
            if is_first_look and await console.saved_bookmarks(of_all=False):
                return stat.S_IFREG
            raise

    async def _follow(self, console: Console, mode: int) -> None:
        if stat.S_ISREG(mode):
            await self._follow_file(console)
        elif stat.S_ISFIFO(mode):
            await follow_pipe(self.path, console)
        elif stat.S_ISCHR(mode):
            await SerialSource(self.path).follow(console)
        elif stat.S_ISSOCK(mode):
            await UnixSource(self.path).follow(console)
        elif stat.S_ISDIR(mode):
            raise SourceError(f"Is a folder; to follow its files, use '{self.path}/*'")
        else:
            raise SourceError("Is not a file, pipe, terminal or socket")

    async def _follow_file(self, console: Console) -> None:
        refuse_compressed(self.path.name)
        if self._follower is None:
            if console.discovered:
                await self._renames.load(console)
            self._follower = await FileFollower(self.path, console, self._renames).open()
        await self._follower.follow(skip_history=console.skip_history and not self._was_absent)


def refuse_compressed(name: str) -> None:
    """Raise if this name or pattern is of a compressed file, in which no crash would be seen."""
    if is_compressed(name):
        raise Refused(COMPRESSED)
