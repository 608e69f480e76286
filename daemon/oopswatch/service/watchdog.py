"""Feeds a watchdog only while every stage of the pipeline answers."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

import structlog

Probe = Callable[[], Awaitable[object]]
"""Returns once its stage has done a piece of work. Hangs or raises if the stage cannot."""

ROUNDS_PER_TIMEOUT = 4  # Leaves three quarters of the timeout for a stage that is only slow.

log = structlog.get_logger()


async def feed_while_moving(
    feed: Callable[[], None], probes: Mapping[str, Probe], timeout_s: float
) -> None:
    """Until cancelled, call `feed` after each round that every probe passes."""
    interval_s = timeout_s / ROUNDS_PER_TIMEOUT
    while True:
        if all([await _passes(stage, probe, interval_s) for stage, probe in probes.items()]):
            feed()
        await asyncio.sleep(interval_s)


async def _passes(stage: str, probe: Probe, patience_s: float) -> bool:
    # Said before the watchdog strikes, so that the log tells why it did.
    complaint = asyncio.get_running_loop().call_later(
        patience_s, lambda: log.error("the pipeline is stuck", stage=stage)
    )
    try:
        await probe()
    except Exception:
        log.exception("the pipeline is broken", stage=stage)
        return False
    finally:
        complaint.cancel()
    return True
