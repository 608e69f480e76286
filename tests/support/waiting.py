"""Waiting for a condition, with a deadline that only a real failure reaches."""

import asyncio
import time

DEADLINE_S = 30
POLL_S = 0.01


def wait_until(condition, timeout_s=DEADLINE_S, poll_s=POLL_S):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        time.sleep(poll_s)
    return value


async def eventually(condition, timeout_s=DEADLINE_S):
    """`wait_until` for coroutines."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        await asyncio.sleep(POLL_S)
    return value
