"""Reads a socket, terminal or pipe from the event loop, as soon as there is anything to read."""

import asyncio
import os
import select
from collections.abc import Callable

from oopswatch.sources.base import Console, Disconnected, LiveStream

READ_BYTES = 16 * 1024
"""One console's turn. It is parsed at once, so this bounds how long a flood delays the others."""


def has_unread(fd: int) -> bool:
    """Whether a read would return at once. Unlike `select`, this works above descriptor 1023."""
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    return bool(poller.poll(0))


async def pump(fd: int, feed: Callable[[bytes], None]) -> None:
    """Pass on everything that `fd` yields, and return at its end."""
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[None] = loop.create_future()

    def read() -> None:
        if ended.done():
            return
        try:
            if data := os.read(fd, READ_BYTES):
                feed(data)
            else:
                ended.set_result(None)
        except BlockingIOError:
            pass
        except Exception as error:
            ended.set_exception(error)

    loop.add_reader(fd, read)
    try:
        await ended
    finally:
        loop.remove_reader(fd)


async def read_connection(
    fd: int, console: Console, stream: LiveStream, decode: Callable[[bytes], bytes] = bytes
) -> None:
    """Read an open connection into `stream`. Its end is an error, so that it is made again."""
    console.set_state("up")
    stream.connect(lambda: has_unread(fd))
    try:
        await pump(fd, lambda data: stream.feed(decode(data)))
    except Exception:  # Not cancellation: after a restart, the rest of a report may yet come.
        stream.end_input()
        raise
    stream.end_input()
    raise Disconnected("Closed by the other side")
