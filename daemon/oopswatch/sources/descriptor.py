"""Reads a socket, terminal or pipe from the event loop, as soon as there is anything to read."""

import asyncio
import os
import select
from collections.abc import Callable
from contextlib import nullcontext

from oopswatch.runtime.clock import Clock
from oopswatch.sources.base import Console, Disconnected, LiveStream
from oopswatch.sources.poller import when_readable

READ_BYTES = 16 * 1024
"""The most that is read from one console before the others are."""

FLOOD_PAUSE_S = 0.01

Recode = Callable[[bytes], bytes]


def has_unread(fd: int) -> bool:
    """Whether a read would return at once. Unlike `select`, this works above descriptor 1023."""
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    return bool(poller.poll(0))


async def until_readable(fd: int) -> None:
    """Return once a read would not have to wait. Other tasks always run first."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(fd, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(fd)


async def pump(fd: int, stream: LiveStream, clock: Clock, decode: Recode = bytes) -> None:
    """Append everything that `fd` yields to `stream`, and return at its end."""
    while await _pump_until_flooded(fd, stream, decode):
        while stream.is_flooded:
            await clock.sleep(FLOOD_PAUSE_S)


async def _pump_until_flooded(fd: int, stream: LiveStream, decode: Recode) -> bool:
    """False at the end of the input. A callback does the reading: a task would cost far more."""
    has_more: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def read() -> int:
        data = b""
        if has_more.done():
            return 0
        try:
            data = os.read(fd, READ_BYTES)
            stream.append(decode(data))
            if not data or stream.is_flooded:
                has_more.set_result(bool(data))
        except BlockingIOError:
            pass
        except Exception as error:
            has_more.set_exception(error)
        return len(data)

    with when_readable(fd, read):
        return await has_more


async def read_connection(
    fd: int, console: Console, stream: LiveStream, decode: Recode = bytes, encode: Recode = bytes
) -> None:
    """Read an open connection into `stream`. Its end is an error, so that it is made again."""
    console.set_state("up")
    try:
        typing = console.share.typing_into(fd, encode) if console.share else nullcontext()
        with typing, stream.connected(lambda: has_unread(fd)):
            await pump(fd, stream, console.clock, decode)
    except Exception:  # Not cancellation: after a restart, the rest of a report may yet come.
        stream.end_input()
        raise
    stream.end_input()
    raise Disconnected("Closed by the other side")
