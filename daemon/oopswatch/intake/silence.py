"""Notices a console that is connected, and yet has stopped printing."""

import asyncio

from oopswatch.intake.pipeline import Pipeline
from oopswatch.intake.status import Health

RECHECK_S = 1.0
"""How often to see whether a silent console has spoken again."""


async def watch_for_silence(pipeline: Pipeline, health: Health, limit_s: float) -> None:
    """Report each silence longer than `limit_s` once, until cancelled.

    A console that is down, or that is not being read because the store is behind, is not silent.
    """
    loop = asyncio.get_running_loop()
    listening_since, has_looked_again = loop.time(), False
    while True:
        if health.quiet_since is None or pipeline.committer.is_ahead:
            listening_since = loop.time()
        remaining_s = max(listening_since, health.quiet_since or 0.0) + limit_s - loop.time()
        if remaining_s > 0:
            has_looked_again = False
            await asyncio.sleep(remaining_s)
            continue
        if not health.silent and remaining_s < -RECHECK_S and not has_looked_again:
            has_looked_again = True  # It was the daemon that stood still; let it read first.
        elif not health.silent:
            health.silent = True
            pipeline.tell_silence(limit_s)
        await asyncio.sleep(min(limit_s, RECHECK_S))
