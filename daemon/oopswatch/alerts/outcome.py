"""How an attempt at delivering an alert ends, whatever the kind of target."""

from enum import StrEnum
from typing import NamedTuple


class AttemptResult(StrEnum):
    """What becomes of the alert."""

    DELIVERED = "delivered"
    RETRY = "retry"
    REFUSED = "refused"
    UNKNOWN = "unknown"
    """A ticket may have been filed, so only a person may send it again."""
    SKIPPED = "skipped"
    """An action was not run, on purpose."""


class Outcome(NamedTuple):
    """One attempt's verdict and its reason. It is stored and logged, so it holds no secret."""

    verdict: AttemptResult
    reason: str
    retry_after_s: float = 0
    """How long the target asked to be left alone."""
    output: str = ""
    """What the target itself said."""
    link: str | None = None
    """The URL of the ticket that was filed."""
