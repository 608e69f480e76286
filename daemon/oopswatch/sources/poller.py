"""Calls back the readers of descriptors, in rounds with a rest between them.

Waking up costs far more than a read does. QEMU writes a byte at a time, and a thousand consoles
write ten thousand times a second, so input is left to gather for a few milliseconds.
"""

import asyncio
import select
from collections.abc import Callable, Iterator
from contextlib import contextmanager

MIN_REST_S = 0.001
"""The event loop's timers are no finer. Without that much rest, input wakes the loop."""

MAX_REST_S = 0.009

SOCKET_WRITES = 300
"""A unix socket holds about 280 writes, however small: 24 ms of single bytes at 115200 baud."""

WRITES_PER_REST = 120
"""The rest is cut to what lets about this many gather, so that a faster guest never stalls."""

FLOOD_BYTES = 4000
"""A read of this size may have emptied a terminal's whole buffer, and allows no rest."""

REST_PER_READER_S = 5e-6
MAX_SHARED_REST_S = 0.005
"""Whatever one reader's input asks for, many readers need some rest between them."""

READS_PER_ROUND = 128
"""Other tasks take a step between rounds. If the core is short, reading must still come first."""

_pollers: dict[asyncio.AbstractEventLoop, "_Poller"] = {}


@contextmanager
def when_readable(fd: int, read: Callable[[], int]) -> Iterator[None]:
    """During the block, call `read` whenever `fd` has input. It returns the size that it read."""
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
        self.readers: dict[int, Callable[[], int]] = {}
        self._began = 0.0
        self._next_round: asyncio.TimerHandle | None = None
        """None while the event loop is watching for input."""
        loop.add_reader(self._epoll, self._round)

    @contextmanager
    def reading(self, fd: int, read: Callable[[], int]) -> Iterator[None]:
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
        sizes = [self.readers[fd]() for fd, _ in ready]
        rest_s = self._rest_after(sizes, began - self._began) if sizes else 0
        self._began = began
        if rest_s >= MIN_REST_S and len(ready) < READS_PER_ROUND:
            if not self._next_round:
                self._loop.remove_reader(self._epoll)
            self._next_round = self._loop.call_at(began + rest_s, self._round)
        elif self._next_round:
            self._next_round = None
            self._loop.add_reader(self._epoll, self._round)

    def _rest_after(self, sizes: list[int], gathered_s: float) -> float:
        """How long the next input may gather, going by these reads and how long theirs did."""
        if gathered_s > 2 * MAX_REST_S and not self._next_round:
            rest_s = MIN_REST_S  # After a silence, nothing is known of the writer's speed.
        elif max(sizes) >= FLOOD_BYTES:
            rest_s = 0
        else:
            writes = max([1, *(size for size in sizes if size <= SOCKET_WRITES)])
            rest_s = min(gathered_s * WRITES_PER_REST / writes, 2 * max(gathered_s, MIN_REST_S))
        shared_s = min(len(self.readers) * REST_PER_READER_S, MAX_SHARED_REST_S)
        return min(max(rest_s, shared_s if len(sizes) > 1 else 0), MAX_REST_S)
