"""What a server's answer means for an alert, and when to try again."""

from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import NamedTuple

from oopswatch.alerts.outcome import AttemptResult, Outcome

MAX_RETRY_AFTER_S = 3_600.0
"""A server that asks for longer is more likely wrong than busy."""

RATE_LIMIT_WAIT_S = 60
"""What GitHub asks for after a rate limit that names no time."""


class Answer(NamedTuple):
    """What a service said to a request."""

    status: int
    retry_after: str | None = None
    text: str = ""


def judge(answer: Answer, now: float) -> Outcome:
    """What an answer means."""
    status, retry_after_s = answer.status, _retry_after_s(answer.retry_after or "", now)
    try:
        reason = f"HTTP {status} {HTTPStatus(status).phrase}"
    except ValueError:
        reason = f"HTTP {status}"
    if 200 <= status < 300:
        return Outcome(AttemptResult.DELIVERED, reason)
    is_throttled = status == HTTPStatus.TOO_MANY_REQUESTS or (
        status == HTTPStatus.FORBIDDEN and retry_after_s  # As GitHub's rate limits may.
    )
    if is_throttled or status >= 500 or status == HTTPStatus.REQUEST_TIMEOUT:
        return Outcome(AttemptResult.RETRY, reason, retry_after_s)
    return Outcome(AttemptResult.REFUSED, reason)


def retry_after(headers: Mapping[str, str], text: str, now: float) -> str | None:
    """Retry-After, or the same from the other ways in which GitHub tells of a rate limit."""
    reset = headers.get("X-RateLimit-Reset", "")
    if "Retry-After" in headers:
        return headers["Retry-After"]
    if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal() and float(reset) > now:
        return str(float(reset) - now)
    is_limited = headers.get("X-RateLimit-Remaining") == "0" or "rate limit" in text.lower()
    return str(RATE_LIMIT_WAIT_S) if is_limited else None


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
