"""One machine that sends netconsole datagrams."""

import asyncio
import math
from collections.abc import Callable

from oopswatch.sources.base import Console, LiveStream
from oopswatch.sources.discovery import discovered_name
from oopswatch.sources.netconsole.datagrams import DatagramDecoder
from oopswatch.sources.supervisor import supervise

MAX_EARLY_BYTES = 256 * 1024
"""Held while a new sender's console is being opened: a whole replayed boot log."""


class Sender:
    """A `Source` that is handed its datagrams, and can take them before its console is open."""

    path = None
    can_share = False

    def __init__(
        self, address: str, host: str, parent: Console, has_unread: Callable[[], bool]
    ) -> None:
        self.address, self._host, self._parent = address, host, parent
        self._has_unread = has_unread
        self._clock = parent.clock
        self.heard_at = self._clock.monotonic()
        self._decoder = DatagramDecoder()
        self._console = parent
        self._stream: LiveStream | None = None
        self._early = bytearray()
        self._timer: asyncio.TimerHandle | None = None
        self._closed = asyncio.Event()

    async def run(self) -> None:
        """Keep the console open until `close` is called."""
        name = discovered_name(self._parent, "netconsole", self._host)
        try:
            async with self._parent.discover(self.address, name) as console:
                await supervise(self, console)
        finally:
            if self._timer:
                self._timer.cancel()

    def close(self) -> None:
        """Make `run` return."""
        self._closed.set()

    async def follow(self, console: Console) -> None:
        console.identify(self._host)
        self._stream = await console.live(report_reboots=False)
        self._console = console
        console.set_state("up")
        self._stream.connect(lambda: self._decoder.deadline is not None or self._has_unread())
        self._stream.feed(bytes(self._early))
        self._early.clear()
        try:
            await self._closed.wait()
        finally:
            self._deliver(self._decoder.release(math.inf))
            self._stream.connect(lambda: False)

    def receive(self, datagram: bytes) -> None:
        """Take the next datagram."""
        self.heard_at = self._clock.monotonic()
        self._deliver(self._decoder.decode(datagram, self.heard_at))

    def _deliver(self, text: bytes) -> None:
        if self._stream:
            self._stream.feed(text)
        elif len(self._early) + len(text) <= MAX_EARLY_BYTES:
            self._early += text
        else:
            self._console.lost_records("netconsole_overrun")
        while self._decoder.losses:
            self._console.lost_records(*self._decoder.losses.popitem())
        if self._timer is None and (deadline := self._decoder.deadline) is not None:
            wait_s = deadline - self._clock.monotonic()
            self._timer = asyncio.get_running_loop().call_later(wait_s, self._release_overdue)

    def _release_overdue(self) -> None:
        self._timer = None
        self._deliver(self._decoder.release(self._clock.monotonic()))
