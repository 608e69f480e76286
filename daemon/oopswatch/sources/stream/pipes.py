"""Reads FIFOs and standard input."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from oopswatch.runtime.clock import Clock
from oopswatch.sources.base import Console, Disconnected, LiveStream
from oopswatch.sources.descriptor import READ_BYTES, has_unread, pump, until_readable
from oopswatch.sources.threads import in_thread


async def follow_pipe(path: Path, console: Console) -> None:
    """Follow a FIFO, or a shell's `<(command)`, which ends for good as standard input does."""
    if "/pipe:[" not in await in_thread(os.path.realpath, path):
        return await _Fifo(path).follow(console)
    fd = _open(path)
    try:
        return await StdinSource(fd).follow(console)
    finally:
        os.close(fd)


def _open(path: Path) -> int:
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


class _Fifo:
    """A named pipe. Writers come and go, and together they make one input."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd = -1

    async def follow(self, console: Console) -> None:
        """Read until the pipe is removed or replaced."""
        stream = await console.live()
        self._fd = _open(self._path)
        console.set_state("up")
        try:
            check = partial(self._check_not_replaced, os.fstat(self._fd))
            with stream.connected(lambda: has_unread(self._fd)):
                await console.watcher.guard(self._path, check, self._read(stream, console.clock))
        except Exception:
            stream.end_input()
            raise
        finally:
            os.close(self._fd)

    async def _read(self, stream: LiveStream, clock: Clock) -> None:
        while True:
            await pump(self._fd, stream, clock)
            # A descriptor that has seen its last writer leave stays readable for ever. The next
            # is opened first, so that a new writer never finds the pipe without a reader.
            old, self._fd = self._fd, _open(Path(f"/proc/self/fd/{self._fd}"))
            os.close(old)

    def _check_not_replaced(self, opened: os.stat_result) -> None:
        if not os.path.samestat(opened, self._path.stat()):
            raise Disconnected("The pipe was replaced")


class StdinSource:
    """Standard input. Its writer is made to wait rather than outrun the spool."""

    address = "-"
    path = None

    def __init__(self, fd: int = 0) -> None:
        self._fd = fd

    async def follow(self, console: Console) -> None:
        stream = await console.live()
        console.set_state("up")
        try:
            with stream.connected(lambda: has_unread(self._fd)):
                while data := await self._read():
                    await stream.feed(data)
        finally:
            stream.end_input()

    async def _read(self) -> bytes:
        # The descriptor is shared with the shell, so it is left in blocking mode.
        with suppress(PermissionError):  # A regular file, which epoll refuses.
            await until_readable(self._fd)
            return os.read(self._fd, READ_BYTES)
        return await in_thread(os.read, self._fd, READ_BYTES)
