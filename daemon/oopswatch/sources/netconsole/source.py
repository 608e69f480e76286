"""Listens on a netconsole port, and makes each sender a console."""

import socket
from dataclasses import dataclass
from typing import Self

from oopswatch.sources.base import Console
from oopswatch.sources.listener import Listener, bind
from oopswatch.sources.netconsole.datagrams import DatagramDecoder
from oopswatch.sources.options import boolean
from oopswatch.sources.senders import Senders, receive_datagrams
from oopswatch.sources.stream.sockets import Endpoint


@dataclass(frozen=True, slots=True)
class NetconsoleSource(Listener):
    """A UDP port. With `per_port`, each of an address's ports is a sender."""

    per_port: bool = False
    scheme = "netconsole"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse ADDR:PORT and options."""
        return cls._parse(text, 6666, per_port=boolean)

    def name_of(self, peer: str, origin: int | str) -> str:
        return str(Endpoint(peer, int(origin))) if self.per_port and origin else peer

    async def follow(self, console: Console) -> None:
        def take(datagram: bytes, peer: str, port: int) -> None:
            if sender := senders.admit(peer, port):
                sender.receive(datagram)

        with await bind(self.endpoint, socket.SOCK_DGRAM) as udp:
            async with Senders.running(self, console, DatagramDecoder) as senders:
                console.set_state("up")
                await receive_datagrams(udp, senders, take)
