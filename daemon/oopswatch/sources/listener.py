"""The port of `netconsole:` or `syslog:`, and who may send to it."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from oopswatch.sources.base import LostRecords, SourceError
from oopswatch.sources.options import split_options, whole_number
from oopswatch.sources.stream.sockets import Endpoint, keep_alive

RECEIVE_BUFFER_BYTES = 8 * 1024 * 1024
"""A crash is hundreds of datagrams at wire speed. The kernel grants up to net.core.rmem_max."""

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def _networks(text: str) -> tuple[Network, ...]:
    try:
        return tuple(ipaddress.ip_network(each.strip(), strict=False) for each in text.split(","))
    except ValueError:
        raise ValueError("expected addresses or networks, such as 10.0.0.0/8,fd00::/8") from None


@dataclass(frozen=True, slots=True)
class Listener:
    """A port to listen on, and the senders that are allowed."""

    endpoint: Endpoint
    allow: tuple[Network, ...] = ()
    max_senders: int = 1000
    scheme: ClassVar[Literal["netconsole", "syslog"]]
    path = None

    @classmethod
    def _parse(cls, text: str, usual_port: int, **more: Callable[[str], object]) -> Self:
        place, options = split_options(
            text, {"allow": _networks, "max_senders": whole_number(1, 10_000), **more}
        )
        try:
            return cls(Endpoint.parse(place), **options)
        except ValueError:
            examples = f"0.0.0.0:{usual_port} or [::]:{usual_port}"
            raise ValueError(f"expected ADDR:PORT, such as {examples}") from None

    @property
    def address(self) -> str:
        """As a `Source` has it."""
        return f"{self.scheme}:{self.endpoint}"

    @property
    def overrun(self) -> LostRecords:
        """The reason that is counted for what came too fast."""
        return "syslog_overrun" if self.scheme == "syslog" else "netconsole_overrun"

    def name_of(self, peer: str, origin: int | str) -> str:
        """What a sender is called, given its IP address and its port or host name."""
        return str(origin) or peer


async def bind(endpoint: Endpoint, kind: socket.SocketKind) -> socket.socket:
    """A non-blocking UDP or TCP socket. One for IPv6 takes IPv4 too."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(
            endpoint.host, endpoint.port, type=kind
        )
    except socket.gaierror as error:
        raise SourceError(f"Cannot resolve {endpoint.host}: {error.strerror}") from error
    family, *_, address = found[0]
    listener = socket.socket(family, kind)
    try:
        listener.setblocking(False)
        if kind == socket.SOCK_DGRAM:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        else:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            keep_alive(listener)  # Its connections inherit that.
        if family == socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        listener.bind(address)
    except OSError:
        listener.close()
        raise
    return listener
