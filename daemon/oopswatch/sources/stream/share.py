"""Offers a console again on a unix socket, since a port or a guest serves only one reader."""

import asyncio
import errno
import os
import select
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import structlog

from oopswatch.runtime.backoff import backoff_s
from oopswatch.runtime.health import Health, Problem

MAX_CLIENTS = 16
"""Enough for a test runner and a few people."""

MAX_UNSENT_BYTES = 1024 * 1024
"""A client this far behind, 90 s at 115200 baud, is disconnected, so it knows it missed text."""

INPUT_BYTES = 4096
FIRST_RETRY_S = 0.1
LONGEST_RETRY_S = 2.0

SOCKET_MODE = 0o660
"""Whoever can connect can type, often into a root shell."""

log = structlog.get_logger()


class ConsoleWriter:
    """Writes clients' input to an open console, no faster than the console takes it."""

    def __init__(self, fd: int, encode: Callable[[bytes], bytes]) -> None:
        self._fd, self._encode = fd, encode
        self._loop = asyncio.get_running_loop()
        self._unsent = b""
        self._sent = asyncio.Event()

    async def write(self, data: bytes) -> None:
        """Return once the console has taken `data`, or has gone."""
        self._unsent += self._encode(data)
        self._sent.clear()
        self._loop.add_writer(self._fd, self._send)
        await self._sent.wait()

    def discard(self) -> None:
        """Drop what is unsent, and stop watching the descriptor."""
        self._unsent = b""
        self._loop.remove_writer(self._fd)
        self._sent.set()

    def _send(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._fd, self._unsent) :]
        except BlockingIOError:
            return
        except OSError:  # The console's reader will report the failure.
            self._unsent = b""
        if not self._unsent:
            self.discard()


class Share:
    """One console's socket. It stays, with its clients, while the console comes and goes."""

    def __init__(self, path: Path, health: Health, console: str) -> None:
        self.path, self._clock = path, health.clock
        self._problem = Problem(
            health,
            console,
            failed="cannot share a console",
            recovered="console shared",
            share=str(path),
        )
        self._clients: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}
        self._writer: ConsoleWriter | None = None

    def show(self, data: bytes) -> None:
        """Send console output to every client. Never waits."""
        for client in list(self._clients):
            if client.is_closing():
                self._drop(client)
            elif client.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
                log.warning("cut off a client that does not read", share=str(self.path))
                self._drop(client)
            else:
                client.write(data)

    @contextmanager
    def typing_into(self, fd: int, encode: Callable[[bytes], bytes]) -> Iterator[None]:
        """Pass what clients write on to `fd`. Outside of this block, it is discarded."""
        writer = self._writer = ConsoleWriter(fd, encode)
        try:
            yield
        finally:
            self._writer = None
            writer.discard()

    async def serve(self) -> None:
        """Accept clients until cancelled. If the socket cannot be made, keep trying."""
        try:
            for failures in count(1):
                try:
                    with _listening(self.path) as listener:
                        self._problem.clear()
                        await self._accept_on(listener)
                except OSError as error:
                    self._problem.set(f"Cannot share at {self.path}: {error.strerror or error}")
                    await self._clock.sleep(backoff_s(failures, FIRST_RETRY_S, LONGEST_RETRY_S))
        finally:
            self._problem.discard()

    async def _accept_on(self, listener: socket.socket) -> None:
        async with asyncio.TaskGroup() as tasks:
            server = await asyncio.start_unix_server(partial(self._admit, tasks), sock=listener)
            try:
                await asyncio.Event().wait()
            finally:
                server.close()
                for client in list(self._clients):
                    self._drop(client)

    def _admit(
        self, tasks: asyncio.TaskGroup, reader: asyncio.StreamReader, client: asyncio.StreamWriter
    ) -> None:
        for other, forwarding in list(self._clients.items()):
            if forwarding.done() and _has_left(other):
                self._drop(other)
        if len(self._clients) < MAX_CLIENTS:
            self._clients[client] = tasks.create_task(self._forward_input(reader))
        else:
            client.close()

    async def _forward_input(self, reader: asyncio.StreamReader) -> None:
        """Forward a client's input. The client stays afterwards: `echo reboot | socat` reads on."""
        with suppress(OSError):
            while data := await reader.read(INPUT_BYTES):
                if self._writer:
                    await self._writer.write(data)

    def _drop(self, client: asyncio.StreamWriter) -> None:
        self._clients.pop(client).cancel()
        client.transport.abort()


def _has_left(client: asyncio.StreamWriter) -> bool:
    if client.is_closing():
        return True
    poller = select.poll()
    poller.register(client.get_extra_info("socket"), select.POLLHUP)
    return bool(poller.poll(0))


@contextmanager
def _listening(path: Path) -> Iterator[socket.socket]:
    path.parent.mkdir(parents=True, exist_ok=True)
    if _is_stale_socket(path):
        path.unlink()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.fspath(path))
        bound = path.stat()
        try:
            path.chmod(SOCKET_MODE)
            listener.listen()
            yield listener
        finally:
            with suppress(OSError):
                if os.path.samestat(bound, path.stat()):
                    path.unlink()


def _is_stale_socket(path: Path) -> bool:
    """Whether this is a socket that nobody listens on. Anything else is not ours to remove."""
    if not path.is_socket():
        return False
    # A datagram probe: a live listener rejects its type, and sees no connection.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(os.fspath(path)) == errno.ECONNREFUSED
