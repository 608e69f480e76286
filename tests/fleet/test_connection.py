import asyncio
from contextlib import suppress

import pytest

from oopswatch.fleet.connection import run_until_failure


async def test_a_failure_stops_even_a_job_that_swallows_a_cancellation():
    stopped = []

    async def stubborn():
        try:
            with suppress(asyncio.CancelledError):
                await asyncio.Future()
            await asyncio.Future()
        finally:
            stopped.append(True)

    async def failing():
        raise ConnectionError

    with pytest.raises(ConnectionError):
        await run_until_failure(stubborn(), failing())
    assert stopped
