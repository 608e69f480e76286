"""Putting crashes in the outbox, in the transaction that stores them."""

from collections.abc import Sequence

from oopswatch.fleet.messages import crash_content
from oopswatch.fleet.settings import TARGET
from oopswatch.store import Alert, CommitResult, History


def forward_crash(result: CommitResult, history: History) -> Sequence[Alert]:
    """An edge's alert policy: queue every revision of every crash. The hub applies the rules."""
    return [Alert(TARGET, "crash", crash_content(result))]
