"""`unix:`, `tcp:` and `telnet:` consoles, such as QEMU's and a terminal server's."""

import asyncio
import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from oopswatch.sources.base import Console
from oopswatch.sources.descriptor import read_connection
from oopswatch.sources.stream.telnet import TelnetDecoder, escape

CONNECT_TIMEOUT_S = 10.0

_KEEPALIVE = {socket.TCP_KEEPIDLE: 30, socket.TCP_KEEPINTVL: 10, socket.TCP_KEEPCNT: 3}
"""Probes notice within a minute that a peer lost power. Reading alone would never notice."""


@dataclass(frozen=True, slots=True)
class UnixSource:
    """A unix socket that another program listens on."""

    path: Path

    @property
    def address(self) -> str:
        return f"unix:{self.path}"

    async def follow(self, console: Console) -> None:
        stream = await console.live()
        with socket.socket(socket.AF_UNIX) as connection:
            connection.setblocking(False)
            connection.connect(os.fspath(self.path))  # A local connect succeeds or fails at once.
            await read_connection(connection.fileno(), console, stream)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A host and a TCP port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse HOST:PORT, with an IPv6 address in brackets."""
        try:
            url = urlsplit("//" + text.removeprefix("//").removesuffix("/"))
            if url.hostname and url.port and not (url.path or url.query or url.username):
                return cls(url.hostname, url.port)
        except ValueError:
            pass
        raise ValueError("expected HOST:PORT, with a port from 1 to 65535")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    async def connect(self) -> socket.socket:
        """A non-blocking connection to the first of the host's addresses that answers."""
        loop = asyncio.get_running_loop()
        *others, last = await loop.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        for family, *_, address in others:
            try:
                return await _connect(family, address)
            except OSError:
                continue
        return await _connect(last[0], last[-1])


def keep_alive(connection: socket.socket) -> None:
    """Have the kernel probe a TCP peer that is silent."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE.items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


async def _connect(family: socket.AddressFamily, address: tuple[object, ...]) -> socket.socket:
    connection = socket.socket(family)
    try:
        connection.setblocking(False)
        keep_alive(connection)
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            await asyncio.get_running_loop().sock_connect(connection, address)
    except BaseException:
        connection.close()
        raise
    return connection


@dataclass(frozen=True, slots=True)
class TcpSource:
    """A TCP port that sends the console as it is."""

    endpoint: Endpoint
    path = None

    @property
    def address(self) -> str:
        return f"tcp:{self.endpoint}"

    async def follow(self, console: Console) -> None:
        stream = await console.live()
        with await self.endpoint.connect() as connection:
            await read_connection(connection.fileno(), console, stream)


@dataclass(frozen=True, slots=True)
class TelnetSource:
    """A TCP port that mixes telnet commands into the console."""

    endpoint: Endpoint
    greeting: bytes = b""
    report_reboots: bool = False
    path = None

    @property
    def address(self) -> str:
        return f"telnet:{self.endpoint}"

    async def follow(self, console: Console) -> None:
        stream = await console.live(report_reboots=self.report_reboots)
        with await self.endpoint.connect() as connection:
            await asyncio.get_running_loop().sock_sendall(connection, self.greeting)
            decode = TelnetDecoder().decode
            await read_connection(connection.fileno(), console, stream, decode, escape)
