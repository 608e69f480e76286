"""The one transaction that stores what was read: from a console, an edge or an old log."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from sqlite3 import Connection
from typing import NamedTuple

from oopswatch.kernel import Boot
from oopswatch.store import cursors
from oopswatch.store.alerting import outbox
from oopswatch.store.alerting.announcements import History
from oopswatch.store.alerting.outbox import Alert
from oopswatch.store.db import database
from oopswatch.store.db.codec import storable
from oopswatch.store.errors import StoreError
from oopswatch.store.machines import boots
from oopswatch.store.machines.identity import machine_of
from oopswatch.store.recording import crashes, joining
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.records import Batch, CommitResult

AlertPolicy = Callable[[CommitResult, History], Iterable[Alert]]
"""Says which alerts a stored crash raises. It runs inside the transaction, so it must be quick."""


BootPolicy = Callable[[Boot, str | None], Iterable[Alert]]
"""Likewise for news of a boot, with the `machine` of its batch."""


class NotRekeyedYet(StoreError):
    """A crash that seems new may be a known bug under a new title."""


class Committed(NamedTuple):
    """What a transaction did."""

    results: list[CommitResult]
    targets: set[str]
    """Those that have new alerts."""
    failure: Exception | None
    """What a policy raised. It costs no crash, and the bug is still new at its next one."""


def commit(
    db: Connection,
    batches: Iterable[Batch],
    now: float,
    parser: ParserSetup,
    policies: Sequence[AlertPolicy] = (),
    *,
    boot_policy: BootPolicy | None = None,
    is_rekeyed: bool = True,
) -> Committed:
    """Store each batch's events and cursor, and queue the alerts that the policies raise."""
    done = Committed([], set(), None)
    for batch in (each._replace(stream=storable(each.stream)) for each in batches):
        if batch.cursor:
            cursors.save(db, batch.stream, batch.cursor, now)
        if batch.source_state:
            cursors.save_source(db, batch.stream, batch.source_state)
        for event in batch.events:
            machine = storable(machine_of(batch.machine, event.host, event.source, batch.edge))
            if isinstance(event, Boot):
                done.targets.update(_store_boot(db, event, machine, batch, boot_policy, now))
                continue
            result = crashes.record(db, replace(event, machine=machine), batch, parser, now)
            if not batch.is_imported:
                boots.note_crash(db, event, result.crash.id, machine, now)
            if not is_rekeyed and (result.before is None or joining.is_overflow(result.bug)):
                raise NotRekeyedYet("the known bugs are still being re-keyed")
            done.results.append(result)
            if result.changed:
                history = History(db, result, now)
                for policy in policies:
                    done = _apply(policy, result, history, done)
                history.extend(imported=batch.is_imported)
    return done


def _store_boot(
    db: Connection, boot: Boot, machine: str, batch: Batch, policy: BootPolicy | None, now: float
) -> list[str]:
    """Returns the targets that have new alerts. An old log cannot say which boot is the last."""
    is_news = not batch.is_imported and boots.record(db, boot, machine, now)
    alerts = list(policy(boot, batch.machine)) if is_news and policy else []
    for alert in alerts:
        outbox.add(db, alert, None, now)
    return [alert.target for alert in alerts]


def _apply(
    policy: AlertPolicy, result: CommitResult, history: History, done: Committed
) -> Committed:
    try:
        for alert in policy(result, history):
            history.announce(alert)
            done.targets.add(alert.target)
    except Exception as error:
        if database.error_type(error) is not StoreError:
            raise  # The database failed, not the policy.
        return done._replace(failure=error)
    return done
