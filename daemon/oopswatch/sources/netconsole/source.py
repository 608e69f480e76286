"""Listens on a netconsole port, and makes each sender a console."""

import asyncio
import ipaddress
import json
import math
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import structlog

from oopswatch.sources.base import Console, LiveStream, SourceError
from oopswatch.sources.descriptor import has_unread, until_readable
from oopswatch.sources.discovery import discovered_name
from oopswatch.sources.netconsole.datagrams import DatagramDecoder
from oopswatch.sources.options import boolean, split_options, whole_number
from oopswatch.sources.stream.sockets import Endpoint
from oopswatch.sources.supervisor import supervise

MAX_DATAGRAM_BYTES = 65_535
BATCH_DATAGRAMS = 256

RECEIVE_BUFFER_BYTES = 8 * 1024 * 1024
"""A crash is hundreds of datagrams at wire speed. The kernel grants up to net.core.rmem_max."""

MAX_BACKLOG_S = 5.0
"""How long unread datagrams, which may be any sender's, hold back every sender's open report."""

STALE_S = 3600.0
"""With no room for a new sender, one that has been silent this long gives up its place."""

REFUSAL_LOG_S = 60.0
"""The log names at most one refused sender in this time."""

_SO_MEMINFO = 55
_MEMINFO = struct.Struct("32xI")  # The ninth of its counters is the datagrams dropped.

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

log = structlog.get_logger()

MAX_EARLY_BYTES = 256 * 1024
"""Held while a new sender's console is being opened: a whole replayed boot log."""


def _networks(text: str) -> tuple[Network, ...]:
    try:
        return tuple(ipaddress.ip_network(each.strip(), strict=False) for each in text.split(","))
    except ValueError:
        raise ValueError("expected addresses or networks, such as 10.0.0.0/8,fd00::/8") from None


@dataclass(frozen=True, slots=True)
class NetconsoleSource:
    """A UDP port to listen on, and the senders that are allowed."""

    endpoint: Endpoint
    allow: tuple[Network, ...] = ()
    max_senders: int = 1000
    per_port: bool = False
    path = None
    can_share = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse ADDR:PORT and options."""
        place, options = split_options(
            text, {"allow": _networks, "max_senders": whole_number(1, 10_000), "per_port": boolean}
        )
        try:
            return cls(Endpoint.parse(place), **options)
        except ValueError:
            raise ValueError("expected ADDR:PORT, such as 0.0.0.0:6666 or [::]:6666") from None

    @property
    def address(self) -> str:
        return f"netconsole:{self.endpoint}"

    def allows(self, host: str) -> bool:
        """Whether the allow-list, if there is one, has this IP address."""
        return not self.allow or any(ipaddress.ip_address(host) in each for each in self.allow)

    async def follow(self, console: Console) -> None:
        former = json.loads(await console.load_state() or "[]")
        with await _bind(self.endpoint) as listener:
            async with asyncio.TaskGroup() as tasks:
                receiver = _Receiver(self, listener, console, tasks)
                # Their spools may hold a crash that the last run did not emit.
                for host, port in former:
                    receiver.admit(host, port)
                console.set_state("up")
                await receiver.run()


async def _bind(endpoint: Endpoint) -> socket.socket:
    loop = asyncio.get_running_loop()
    try:
        found = await loop.getaddrinfo(endpoint.host, endpoint.port, type=socket.SOCK_DGRAM)
    except socket.gaierror as error:
        raise SourceError(f"Cannot resolve {endpoint.host}: {error.strerror}") from error
    family, *_, address = found[0]
    listener = socket.socket(family, socket.SOCK_DGRAM)
    try:
        listener.setblocking(False)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        if family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        listener.bind(address)
    except OSError:
        listener.close()
        raise
    return listener


class Sender:
    """The `Source` for one sending machine. It takes datagrams even before its console is open."""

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
        self._is_closed = False
        self._changed = asyncio.Event()
        """Set when it is closed, or the decoder holds records back."""

    async def run(self) -> None:
        """Keep the console open until `close` is called."""
        name = discovered_name(self._parent, "netconsole", self._host)
        async with self._parent.discover(self.address, name) as console:
            await supervise(self, console)

    def close(self) -> None:
        """Make `run` return."""
        self._is_closed = True
        self._changed.set()

    async def follow(self, console: Console) -> None:
        console.identify(self._host)
        stream = self._stream = await console.live()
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
        """Take the next datagram."""
        self.heard_at = self._clock.monotonic()
        self._deliver(self._decoder.decode(datagram, self.heard_at))

    def _deliver(self, text: bytes) -> None:
        if self._stream:
            self._stream.append(text)
        elif len(self._early) + len(text) <= MAX_EARLY_BYTES:
            self._early += text
        else:
            self._console.lost("netconsole_overrun")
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


class _Receiver:
    """Passes each of one socket's datagrams to its `Sender`."""

    def __init__(
        self,
        source: NetconsoleSource,
        listener: socket.socket,
        console: Console,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._source, self._socket, self._console, self._tasks = source, listener, console, tasks
        self._clock = console.clock
        self._senders: dict[tuple[str, int], Sender] = {}
        """By IP address and port (0 unless `per_port`), the longest silent first."""
        self._senders_changed = False
        self._dropped = 0
        self._refusal_logged_at = -math.inf
        self._behind_since: float | None = None

    async def run(self) -> None:
        while True:
            await until_readable(self._socket.fileno())
            self._receive_batch()
            self._count_dropped()
            if self._senders_changed:
                self._console.save_state(json.dumps(sorted(self._senders)))
                self._senders_changed = False

    def admit(self, host: str, port: int) -> Sender | None:
        """The sender at this address, unless it is not allowed or there is no room."""
        key = (host, port if self._source.per_port else 0)
        sender = self._senders.pop(key, None)
        if sender is None:
            if not (self._source.allows(host) and self._make_room()):
                return None
            name = str(Endpoint(*key)) if key[1] else host
            sender = Sender(f"{self._source.address}/{name}", name, self._console, self._has_unread)
            self._tasks.create_task(sender.run())
            self._senders_changed = True
        self._senders[key] = sender
        return sender

    def _make_room(self) -> bool:
        if len(self._senders) < self._source.max_senders:
            return True
        key, quietest = next(iter(self._senders.items()))
        if self._clock.monotonic() - quietest.heard_at < STALE_S:
            return False
        self._senders.pop(key).close()
        return True

    def _receive_batch(self) -> None:
        for _ in range(BATCH_DATAGRAMS):
            try:
                datagram, (host, port, *_) = self._socket.recvfrom(MAX_DATAGRAM_BYTES)
            except BlockingIOError:
                self._behind_since = None
                return
            host = host.removeprefix("::ffff:")
            if sender := self.admit(host, port):
                sender.receive(datagram)
            else:
                self._refuse(host)
        self._behind_since = self._behind_since or self._clock.monotonic()

    def _refuse(self, host: str) -> None:
        self._console.lost("sender_refused")
        if self._clock.monotonic() - self._refusal_logged_at >= REFUSAL_LOG_S:
            self._refusal_logged_at = self._clock.monotonic()
            full = f"There are {self._source.max_senders:,} senders already: raise max_senders"
            reason = full if self._source.allows(host) else "Its address is not in allow"
            log.warning("sender refused", source=self._source.address, sender=host, reason=reason)

    def _has_unread(self) -> bool:
        if self._behind_since and self._clock.monotonic() - self._behind_since >= MAX_BACKLOG_S:
            return False
        return has_unread(self._socket.fileno())

    def _count_dropped(self) -> None:
        with suppress(OSError, struct.error):  # Sandboxes such as gVisor do not keep the count.
            counters = self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size)
            [dropped] = _MEMINFO.unpack(counters)
            if dropped != self._dropped:
                self._console.lost("netconsole_overrun", (dropped - self._dropped) % 2**32)
                self._dropped = dropped
