"""Putting crashes in the outbox, in the transaction that stores them."""

from collections.abc import Sequence
from dataclasses import dataclass

from oopswatch.fleet.messages import crash_content
from oopswatch.fleet.settings import TARGET
from oopswatch.store import Alert, AlertPolicy, CommitResult, History


@dataclass(frozen=True, slots=True)
class Forwarding:
    """An alert policy that also queues every revision of every crash. The hub applies rules."""

    decide: AlertPolicy

    def __call__(self, result: CommitResult, history: History) -> Sequence[Alert]:
        """The alerts for the outbox."""
        return [*self.decide(result, history), Alert(TARGET, "crash", crash_content(result))]


def forward_crash(result: CommitResult, history: History) -> Sequence[Alert]:
    """An edge's alert policy: queue every revision of every crash. The hub applies the rules."""
    return [Alert(TARGET, "crash", crash_content(result))]
