"""Calls back the readers of descriptors, in rounds when many of them are busy.

Waking up costs more than a read does. A thousand consoles would wake the event loop ten thousand
times a second, so it looks at them every few milliseconds instead. uvloop is no faster at this.
"""

import asyncio
import select
from collections.abc import Callable, Iterator
from contextlib import contextmanager

REST_PER_BUSY_READER_S = 5e-6
MIN_REST_S = 0.001
"""The event loop's timers are no finer. With under 200 busy consoles, there is no rest."""

MAX_REST_S = 0.005
"""QEMU writes a byte at a time, and a unix socket holds about 280 writes: 24 ms at 115200 baud."""

BUSY_WINDOW_S = 1.0
READS_PER_ROUND = 128
"""Other tasks take a step between rounds. If the core is short, reading must still come first."""

_pollers: dict[asyncio.AbstractEventLoop, "_Poller"] = {}


@contextmanager
def when_readable(fd: int, read: Callable[[], None]) -> Iterator[None]:
    """During the block, call `read` whenever `fd` has input. It must not raise."""
    loop = asyncio.get_running_loop()
    poller = _pollers[loop] = _pollers.get(loop) or _Poller(loop)
    try:
        with poller.reading(fd, read):
            yield
    finally:
        if not poller.readers:
            _pollers.pop(loop).close()


class _Poller:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._epoll = loop, select.epoll()
        self.readers: dict[int, Callable[[], None]] = {}
        self._busy: set[int] = set()
        self._window_ends = self._rest_s = 0.0
        self._next_round: asyncio.TimerHandle | None = None
        """None while the event loop is watching for input."""
        loop.add_reader(self._epoll, self._round)

    @contextmanager
    def reading(self, fd: int, read: Callable[[], None]) -> Iterator[None]:
        self._epoll.register(fd, select.EPOLLIN)
        self.readers[fd] = read
        try:
            yield
        finally:
            del self.readers[fd]
            self._epoll.unregister(fd)

    def close(self) -> None:
        if self._next_round:
            self._next_round.cancel()
        self._loop.remove_reader(self._epoll)
        self._epoll.close()

    def _round(self) -> None:
        began, ready = self._loop.time(), self._epoll.poll(0, READS_PER_ROUND)
        for fd, _ in ready:
            self._busy.add(fd)
            self.readers[fd]()
        if began >= self._window_ends:
            self._rest_s = min(len(self._busy) * REST_PER_BUSY_READER_S, MAX_REST_S)
            self._busy, self._window_ends = set(), began + BUSY_WINDOW_S
        if 0 < len(ready) < READS_PER_ROUND and self._rest_s >= MIN_REST_S:
            if not self._next_round:
                self._loop.remove_reader(self._epoll)
            self._next_round = self._loop.call_at(began + self._rest_s, self._round)
        elif self._next_round:
            self._next_round = None
            self._loop.add_reader(self._epoll, self._round)
