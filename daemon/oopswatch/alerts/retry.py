"""Whether to try again, and when."""

import random
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import StrEnum
from http import HTTPStatus
from typing import NamedTuple

FIRST_DELAY_S = 1.0

MAX_DELAY_S = 300.0
"""No alert is given up on, so this is how late one can be after an outage ends."""

MAX_RETRY_AFTER_S = 3600.0
"""A server that asks for longer is more likely wrong than busy."""

_MAX_DOUBLINGS = 32  # Far past any cap, and short of overflow.


class Verdict(StrEnum):
    """How an attempt ended."""

    DELIVERED = "delivered"
    RETRY = "retry"
    REFUSED = "refused"


class Outcome(NamedTuple):
    """One attempt's verdict and its reason."""

    verdict: Verdict
    reason: str
    """In our own words: those of the server or the HTTP client could hold the URL."""
    retry_after_s: float = 0


def judge(status: int, retry_after: str | None, now: float) -> Outcome:
    """What a response means."""
    try:
        reason = f"HTTP {status} {HTTPStatus(status).phrase}"
    except ValueError:
        reason = f"HTTP {status}"
    if 200 <= status < 300:
        return Outcome(Verdict.DELIVERED, reason)
    if status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        return Outcome(Verdict.RETRY, reason, _retry_after_s(retry_after or "", now))
    return Outcome(Verdict.REFUSED, reason)


def back_off_s(failures: int, cap_s: float = MAX_DELAY_S) -> float:
    """The wait after so many failures. Jitter keeps many daemons from returning in step."""
    ceiling_s = min(FIRST_DELAY_S * 2.0 ** min(failures - 1, _MAX_DOUBLINGS), cap_s)
    return random.uniform(ceiling_s / 2, ceiling_s)


def _retry_after_s(header: str, now: float) -> float:
    """A Retry-After in seconds or as a date; 0 for anything else."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            date = parsedate_to_datetime(header)
        except (ValueError, OverflowError):
            return 0
        seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now
    return min(seconds, MAX_RETRY_AFTER_S) if seconds > 0 else 0
