"""Putting crashes and boots in the outbox, in the transaction that stores them."""

import msgspec

from oopswatch.fleet.messages import crash_message
from oopswatch.fleet.settings import TARGET
from oopswatch.kernel import Boot
from oopswatch.store import Alert, CommitResult, History


def forward_crash(result: CommitResult, history: History) -> list[Alert]:
    """An edge's alert policy: queue every revision of every crash. The hub applies the rules."""
    return [Alert(TARGET, "crash", crash_message(result))]


def forward_boot(boot: Boot, machine: str | None) -> list[Alert]:
    """Queue a boot, by which the hub knows that an action would come too late."""
    return [Alert(TARGET, "boot", {"boot": msgspec.to_builtins(boot), "machine": machine})]
