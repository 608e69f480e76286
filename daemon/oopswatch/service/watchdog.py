"""Feeds a watchdog only while every stage of the pipeline answers."""

from collections.abc import Awaitable, Callable, Mapping

import structlog

from oopswatch.runtime.clock import Clock
from oopswatch.runtime.tasks import in_background

Probe = Callable[[], Awaitable[object]]
"""Returns once its stage has done a piece of work. Hangs or raises if the stage cannot."""

ROUNDS_PER_TIMEOUT = 4  # Leaves three quarters of the timeout for a stage that is only slow.

log = structlog.get_logger()


async def feed_watchdog(
    feed: Callable[[], None], probes: Mapping[str, Probe], timeout_s: float, clock: Clock
) -> None:
    """Until cancelled, call `feed` after each round that every probe passes."""
    interval_s = timeout_s / ROUNDS_PER_TIMEOUT
    while True:
        if all([await _passes(stage, probe, interval_s, clock) for stage, probe in probes.items()]):
            feed()
        await clock.sleep(interval_s)


async def _passes(stage: str, probe: Probe, slow_s: float, clock: Clock) -> bool:
    async def log_if_stuck() -> None:
        await clock.sleep(slow_s)
        log.error("the pipeline is stuck", stage=stage)  # So the log says why the watchdog fires.

    async with in_background(log_if_stuck()):
        try:
            await probe()
        except Exception:
            log.exception("the pipeline is broken", stage=stage)
            return False
    return True
