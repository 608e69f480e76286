"""Reads a socket, terminal or pipe from the event loop, as soon as there is anything to read."""

import asyncio
import os
import select
from collections.abc import Callable
from contextlib import nullcontext

from oopswatch.sources.base import Console, Disconnected, LiveStream
from oopswatch.sources.poller import when_readable

READ_BYTES = 16 * 1024
"""One console's turn. It is parsed at once, so this bounds how long a flood delays the others."""

FLOOD_PAUSE_S = 0.01

Recode = Callable[[bytes], bytes]


def has_unread(fd: int) -> bool:
    """Whether a read would return at once. Unlike `select`, this works above descriptor 1023."""
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    return bool(poller.poll(0))


async def pump(fd: int, stream: LiveStream, decode: Recode = bytes) -> None:
    """Feed everything that `fd` yields to `stream`, and return at its end."""
    while await _pump_until_flooded(fd, stream, decode):
        while stream.is_flooded:  # noqa: ASYNC110 (it also clears by the mere passing of time)
            await asyncio.sleep(FLOOD_PAUSE_S)


async def _pump_until_flooded(fd: int, stream: LiveStream, decode: Recode) -> bool:
    """False at the end of the input. A callback does the reading: a task would cost far more."""
    has_more: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

    def read() -> None:
        if has_more.done():
            return
        try:
            data = os.read(fd, READ_BYTES)
            stream.feed(decode(data))
            if not data or stream.is_flooded:
                has_more.set_result(bool(data))
        except BlockingIOError:
            pass
        except Exception as error:
            has_more.set_exception(error)

    with when_readable(fd, read):
        return await has_more


async def read_connection(
    fd: int, console: Console, stream: LiveStream, decode: Recode = bytes, encode: Recode = bytes
) -> None:
    """Read an open connection into `stream`. Its end is an error, so that it is made again."""
    console.set_state("up")
    stream.connect(lambda: has_unread(fd))
    try:
        with console.share.typing_into(fd, encode) if console.share else nullcontext():
            await pump(fd, stream, decode)
    except Exception:  # Not cancellation: after a restart, the rest of a report may yet come.
        stream.end_input()
        raise
    stream.end_input()
    raise Disconnected("Closed by the other side")
