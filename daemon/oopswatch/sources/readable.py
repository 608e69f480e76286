"""Waiting on a descriptor, for sources that read no faster than their stream takes it."""

import asyncio


async def until_readable(fd: int) -> None:
    """Return once a read would not have to wait. Other tasks always get a turn first."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(fd, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(fd)
