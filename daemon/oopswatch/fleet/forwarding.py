"""Putting crashes in the outbox, in the transaction that stores them."""

from collections.abc import Sequence
from dataclasses import dataclass

from oopswatch.fleet.messages import crash_content
from oopswatch.fleet.settings import TARGET
from oopswatch.store import Alert, Decide, History, Sighting


@dataclass(frozen=True, slots=True)
class Forwarding:
    """Adds every revision of every crash to the alerts. Rules and mutes are the hub's to apply."""

    decide: Decide

    def __call__(self, sighting: Sighting, history: History) -> Sequence[Alert]:
        """The alerts for the outbox."""
        return [*self.decide(sighting, history), Alert(TARGET, "crash", crash_content(sighting))]
