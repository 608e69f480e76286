"""Listens on a syslog port, and makes each host a console."""

import asyncio
import socket
import ssl
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from oopswatch.sources.base import Console, Refused
from oopswatch.sources.listener import Listener, bind
from oopswatch.sources.senders import Sender, Senders, receive_datagrams
from oopswatch.sources.syslog.messages import MAX_MESSAGE_BYTES, decode_message, split_frames
from oopswatch.sources.threads import in_thread
from oopswatch.text.hosts import is_stock_name

SPARE_CONNECTIONS = 16
"""Beyond `max_senders`, for senders that reconnect before their old connection has timed out."""

HANDSHAKE_S = 10.0


@dataclass(frozen=True, slots=True)
class SyslogSource(Listener):
    """A port for UDP and TCP, or, with a certificate, for TLS alone."""

    cert: Path | None = None
    key: Path | None = None
    ca: Path | None = None
    """If given, a sender must have a certificate that it signed."""
    scheme = "syslog"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse ADDR:PORT and options."""
        source = cls._parse(text, 5514, cert=Path, key=Path, ca=Path)
        if (source.key or source.ca) and not source.cert:
            raise ValueError("expected the option cert beside key and ca")
        return source

    async def follow(self, console: Console) -> None:
        tls = await in_thread(self._tls, self.cert) if self.cert else None
        async with AsyncExitStack() as stack:
            tcp = stack.enter_context(await bind(self.endpoint, socket.SOCK_STREAM))
            udp = None if tls else stack.enter_context(await bind(self.endpoint, socket.SOCK_DGRAM))
            senders = await stack.enter_async_context(Senders.running(self, console))
            receiver = _Receiver(senders, console)
            stack.callback(receiver.close)
            server = await asyncio.start_server(
                receiver.serve,
                sock=tcp,
                backlog=socket.SOMAXCONN,
                ssl=tls,
                ssl_handshake_timeout=HANDSHAKE_S if tls else None,
            )
            stack.callback(server.close)
            console.set_state("up")
            await (receive_datagrams(udp, senders, receiver.take) if udp else asyncio.Future())

    def _tls(self, cert: Path) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(cert, self.key, password="")
            if self.ca:
                context.load_verify_locations(self.ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except OSError as error:
            files = ", ".join(str(each) for each in (cert, self.key, self.ca) if each)
            raise Refused(f"Cannot load the PEM files {files}: {error.strerror}") from error
        return context


class _Receiver:
    """Passes each kernel message to the `Sender` for its host, which a relay need not be."""

    def __init__(self, senders: Senders, console: Console) -> None:
        self._senders, self._console = senders, console
        self._connections: set[asyncio.StreamWriter] = set()

    def take(self, data: bytes, peer: str, _port: int = 0) -> Sender | None:
        try:
            message = decode_message(data)
        except ValueError:
            self._console.lost("unreadable_record")
            return None
        if not message:
            return None
        name = peer if not message.host or is_stock_name(message.host) else message.host
        if sender := self._senders.admit(peer, name):
            sender.receive(message.lines)
        return sender

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections.add(writer)
        try:
            peer = (writer.get_extra_info("peername") or ["::"])[0].removeprefix("::ffff:")
            if len(self._connections) > self._senders.limit + SPARE_CONNECTIONS:
                self._senders.refuse_as_full(peer, "There are too many connections")
            elif self._senders.allows(peer):
                with suppress(OSError):  # A machine that crashes does not close its connection.
                    await self._read(reader, peer)
        except ValueError as error:
            self._senders.refuse(peer, str(error))
        finally:
            self._connections.discard(writer)
            writer.transport.abort()

    async def _read(self, reader: asyncio.StreamReader, peer: str) -> None:
        rest = b""
        while (data := await reader.read(MAX_MESSAGE_BYTES)) and self._connections:
            messages, rest = split_frames(rest + data)
            for sender in {self.take(message, peer) for message in messages}:
                if sender:
                    await sender.until_ready()
        if rest and self._connections:
            split_frames(rest)  # It may be too long.
            self.take(rest, peer)

    def close(self) -> None:
        while self._connections:
            self._connections.pop().transport.abort()
