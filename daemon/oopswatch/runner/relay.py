"""Passes one of a command's outputs on unchanged, through a pipe or a pseudo-terminal."""

import os
import select
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

READ_BYTES = 64 * 1024


class Relay:
    """Copies what the command writes to `inlet` to `outlet`. If one is a terminal, both are."""

    def __init__(self, name: str, outlet: int) -> None:
        self.name = name
        self.outlet = outlet
        self.source, self.inlet = os.openpty() if os.isatty(outlet) else os.pipe()
        if os.isatty(self.inlet):
            tty.setraw(self.inlet)
            self.copy_window_size()
        os.set_blocking(self.source, False)
        self.byte_count = 0
        self.ends_in_newline = True
        self._unsent = memoryview(b"")

    @property
    def awaited(self) -> tuple[int, int]:
        """The descriptor and the `poll` event that let it go on. Nothing is read ahead."""
        return (self.outlet, select.POLLOUT) if self._unsent else (self.source, select.POLLIN)

    @property
    def has_unsent(self) -> bool:
        """Whether some of what was read has yet to be passed on."""
        return bool(self._unsent)

    def copy_window_size(self) -> None:
        """Give the command's terminal the size of ours."""
        with suppress(termios.error):
            termios.tcsetwinsize(self.source, termios.tcgetwinsize(self.outlet))

    def read(self) -> bytes:
        """What the command has printed since the last call, which may be nothing."""
        try:
            data = os.read(self.source, READ_BYTES)
        except BlockingIOError:
            return b""
        self._unsent = memoryview(data)
        self.byte_count += len(data)
        self.ends_in_newline = data.endswith(b"\n")
        return data

    def send(self) -> None:
        """Pass on as much as a writable outlet is sure to take at once."""
        with suppress(BlockingIOError):  # QEMU makes the terminal non-blocking, for us too.
            self._unsent = self._unsent[os.write(self.outlet, self._unsent[: select.PIPE_BUF]) :]

    def discard(self) -> None:
        """Give up on passing on what was read."""
        self._unsent = memoryview(b"")

    def close(self) -> None:
        """Close both ends of the command's output."""
        os.close(self.source)
        os.close(self.inlet)


@contextmanager
def terminal_restored(fd: int) -> Iterator[None]:
    """Restore a descriptor's modes afterwards: a killed QEMU leaves it raw and non-blocking."""
    modes = termios.tcgetattr(fd) if os.isatty(fd) else None
    was_blocking = os.get_blocking(fd)
    try:
        yield
    finally:
        os.set_blocking(fd, was_blocking)
        with suppress(termios.error):  # It has hung up.
            if modes and modes != termios.tcgetattr(fd) and has_keyboard(fd):
                termios.tcsetattr(fd, termios.TCSANOW, modes)


def has_keyboard(fd: int) -> bool:
    """Whether `fd` is our terminal, and we are not in its background."""
    try:
        return os.tcgetpgrp(fd) == os.getpgrp()
    except OSError:
        return False
