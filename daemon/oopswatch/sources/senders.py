"""A console for each machine that sends to the port of `netconsole:` or `syslog:`."""

import asyncio
import ipaddress
import math
import socket
import struct
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Self

import msgspec
import structlog

from oopswatch.sources.base import Console, LiveStream, LostRecords
from oopswatch.sources.descriptor import has_unread, until_readable
from oopswatch.sources.discovery import discovered_name, follow_discovered
from oopswatch.sources.listener import Listener

MAX_DATAGRAM_BYTES = 65_535
BATCH_DATAGRAMS = 256

MAX_BACKLOG_S = 5.0
"""How long unread datagrams, which may be any sender's, hold back every sender's open report."""

STALE_S = 3600.0
"""With no room for a new sender, one that has been silent this long gives up its place."""

REFUSAL_LOG_S = 60.0
"""The log names at most one refused sender in this time."""

MAX_EARLY_BYTES = 256 * 1024
"""Held while a new sender's console is being opened: a whole replayed boot log."""

READY_POLL_S = 0.01

_SO_MEMINFO = 55
_MEMINFO = struct.Struct("32xI")  # The ninth of its counters is the datagrams dropped.

Origin = tuple[str, int | str]
"""A sender's IP address, and its port or host name."""

log = structlog.get_logger()


class Decoder:
    """Turns one sender's messages into console text. This one passes them on as they are."""

    def __init__(self) -> None:
        self.losses: Counter[LostRecords] = Counter()

    @property
    def deadline(self) -> float | None:
        """When `release` would give up on a missing piece."""
        return None

    def decode(self, datagram: bytes, now: float) -> bytes:
        """Take a message, and return the text that is now ready."""
        return datagram

    def release(self, now: float) -> bytes:
        """The text that is whole, or has waited long enough."""
        return b""


class Sender:
    """The `Source` for one sending machine. It takes messages even before its console is open."""

    path = None

    def __init__(
        self,
        host: str,
        listener: Listener,
        parent: Console,
        decoder: Decoder,
        has_unread: Callable[[], bool],
    ) -> None:
        self.address = f"{listener.address}/{host}"
        self._host, self._listener, self._parent = host, listener, parent
        self._decoder, self._has_unread = decoder, has_unread
        self._clock = parent.clock
        self.heard_at = self._clock.monotonic()
        self._console = parent
        self._stream: LiveStream | None = None
        self._early = bytearray()
        self._has_tried = self._is_closed = False
        self._changed = asyncio.Event()
        """Set when it is closed, or the decoder holds records back."""

    async def run(self) -> None:
        """Keep the console open until `close` is called."""
        name = discovered_name(self._parent, self._listener.scheme, self._host)
        await follow_discovered(self._parent, self, name)

    def close(self) -> None:
        """Make `run` return."""
        self._is_closed = True
        self._changed.set()

    async def follow(self, console: Console) -> None:
        console.identify(self._host)
        try:
            stream = self._stream = await console.live()
        finally:
            self._has_tried = True
        self._console = console
        console.set_state("up")
        stream.append(bytes(self._early))
        self._early.clear()
        with stream.connected(lambda: self._decoder.deadline is not None or self._has_unread()):
            try:
                await self._release_when_overdue()
            finally:
                self._deliver(self._decoder.release(math.inf))

    def receive(self, datagram: bytes) -> None:
        """Take the next message."""
        self.heard_at = self._clock.monotonic()
        self._deliver(self._decoder.decode(datagram, self.heard_at))

    async def until_ready(self) -> None:
        """Return when more can be received without loss, for a writer that can be made to wait."""
        while not self._is_closed and (
            self._stream.is_flooded
            if self._stream
            else not self._has_tried and len(self._early) > MAX_EARLY_BYTES // 4
        ):
            await self._clock.sleep(READY_POLL_S)

    def _deliver(self, text: bytes) -> None:
        if self._stream:
            self._stream.append(text)
        elif len(self._early) + len(text) <= MAX_EARLY_BYTES:
            self._early += text
        else:
            self._console.lost(self._listener.overrun)
        while self._decoder.losses:
            self._console.lost(*self._decoder.losses.popitem())
        if self._decoder.deadline is not None:
            self._changed.set()

    async def _release_when_overdue(self) -> None:
        """Until it is closed, pass on the records whose missing pieces have not come in time."""
        while not self._is_closed:
            self._changed.clear()
            if (deadline := self._decoder.deadline) is None:
                await self._changed.wait()
            else:
                await self._clock.sleep(deadline - self._clock.monotonic())
                self._deliver(self._decoder.release(self._clock.monotonic()))


class Senders:
    """One listener's senders, up to its limit."""

    def __init__(
        self,
        listener: Listener,
        console: Console,
        tasks: asyncio.TaskGroup,
        new_decoder: Callable[[], Decoder],
    ) -> None:
        self.listener, self.console, self.limit = listener, console, listener.max_senders
        self._tasks, self._new_decoder, self._clock = tasks, new_decoder, console.clock
        self._senders: dict[str, Sender] = {}
        """By name, the longest silent first."""
        self._origins: dict[str, Origin] = {}
        self._has_changed = False
        self._refusal_logged_at = -math.inf
        self._full_at = math.inf
        """When a sender was last refused for lack of room, while that keeps the listener down."""
        self.has_unread: Callable[[], bool] = bool
        """Whether messages are waiting, which may be any sender's."""

    @classmethod
    @asynccontextmanager
    async def running(
        cls, listener: Listener, console: Console, new_decoder: Callable[[], Decoder] = Decoder
    ) -> AsyncIterator[Self]:
        """Starts with the last run's senders, whose spools may hold a crash it did not emit."""
        former = msgspec.json.decode(await console.load_state() or "[]", type=list[Origin])
        async with asyncio.TaskGroup() as tasks:
            senders = cls(listener, console, tasks, new_decoder)
            for peer, origin in former:
                senders.admit(peer, origin)
            try:
                yield senders
            finally:
                senders._save()

    def allows(self, peer: str) -> bool:
        """Whether the allow-list, if there is one, has this IP address. If not, it is refused."""
        allow = self.listener.allow
        if allow and not any(ipaddress.ip_address(peer) in each for each in allow):
            self.refuse(peer, "Its address is not in allow")
            return False
        return True

    def admit(self, peer: str, origin: int | str) -> Sender | None:
        """The sender with this IP address and port or host name, unless it is refused."""
        name = self.listener.name_of(peer, origin)
        is_known = name in self._origins and self._origins[name][0] == peer
        if not (is_known or self.allows(peer)):
            return None
        if not (sender := self._senders.pop(name, None)):
            if not self._make_room():
                self.refuse_as_full(name, f"There are {self.limit:,} senders already")
                return None
            decoder = self._new_decoder()
            sender = Sender(name, self.listener, self.console, decoder, self._is_any_unread)
            self._origins[name] = peer, origin
            if not self._has_changed:  # Once for all that come together.
                self._has_changed = True
                asyncio.get_running_loop().call_soon(self._save)
            self._tasks.create_task(sender.run())
        self._senders[name] = sender
        if self._clock.monotonic() - self._full_at >= STALE_S:
            self._full_at = math.inf
            self.console.set_state("up")
        return sender

    def refuse_as_full(self, sender: str, cause: str) -> None:
        """`refuse`, and be down until none has been refused for `STALE_S`: its crash is unseen."""
        self._full_at, reason = self._clock.monotonic(), f"{cause}: raise max_senders"
        self.console.set_state("down", reason)
        self.refuse(sender, reason)

    def refuse(self, sender: str, reason: str) -> None:
        """Count a message or connection that is not taken."""
        self.console.lost("sender_refused")
        if self._clock.monotonic() - self._refusal_logged_at >= REFUSAL_LOG_S:
            self._refusal_logged_at = self._clock.monotonic()
            log.warning(
                "sender refused", source=self.listener.address, sender=sender, reason=reason
            )

    def _is_any_unread(self) -> bool:
        return self.has_unread()

    def _save(self) -> None:
        if self._has_changed:
            self._has_changed = False
            origins = [each for _, each in sorted(self._origins.items())]
            self.console.save_state(msgspec.json.encode(origins).decode())

    def _make_room(self) -> bool:
        if len(self._senders) < self.limit:
            return True
        name, quietest = next(iter(self._senders.items()))
        if self._clock.monotonic() - quietest.heard_at < STALE_S:
            return False
        del self._origins[name]
        self._senders.pop(name).close()
        return True


async def receive_datagrams(
    udp: socket.socket, senders: Senders, take: Callable[[bytes, str, int], object]
) -> None:
    """Call `take` with each datagram and its IP address and port, and count those dropped."""
    clock, caught_up_by, dropped = senders.console.clock, math.inf, 0
    senders.has_unread = lambda: clock.monotonic() < caught_up_by and has_unread(udp.fileno())
    while True:
        await until_readable(udp.fileno())
        try:
            for _ in range(BATCH_DATAGRAMS):
                datagram, (peer, port, *_) = udp.recvfrom(MAX_DATAGRAM_BYTES)
                take(datagram, peer.removeprefix("::ffff:"), port)
            caught_up_by = min(caught_up_by, clock.monotonic() + MAX_BACKLOG_S)
        except BlockingIOError:
            caught_up_by = math.inf
        with suppress(OSError, struct.error):  # Sandboxes such as gVisor do not keep the count.
            [total] = _MEMINFO.unpack(udp.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size))
            if total != dropped:
                senders.console.lost(senders.listener.overrun, (total - dropped) % 2**32)
                dropped = total
