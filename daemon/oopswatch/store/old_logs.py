"""Storing the crashes of old logs, from a process or thread of its own and with no alert."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from oopswatch.store import commit as recording
from oopswatch.store.db import database
from oopswatch.store.db.codec import storable
from oopswatch.store.errors import FolderInUse
from oopswatch.store.folder import owning
from oopswatch.store.recording import kernel_runs, rekeying
from oopswatch.store.recording.kernel_runs import ImportedBoot as ImportedBoot
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.records import Batch, CommitResult


def prepare(folder: Path, parser: ParserSetup) -> None:
    """Create, upgrade and re-key the store, unless a daemon is there to do so."""
    path = folder / database.FILE_NAME
    with ExitStack() as stack, database.explained(path):
        try:
            stack.enter_context(owning(folder))
        except FolderInUse:
            return
        database.migrate(path)
    with database.visiting(folder) as db:
        batches = rekeying.stale_bugs(db, parser)
    for batch in batches:
        with database.visiting(folder, write=True) as db:
            rekeying.apply(db, rekeying.reread(db, batch, parser), parser)


def commit(
    folder: Path,
    batches: Iterable[Batch],
    boots: Iterable[ImportedBoot],
    parser: ParserSetup,
    now: float,
) -> list[CommitResult]:
    """Store crashes and boots in one transaction. Their bugs then count as announced."""
    with database.visiting(folder, write=True) as db:
        results = recording.commit(db, batches, now, parser).results
        for boot in boots:
            kernel_runs.record_imported(db, boot)
    return results


def first_name_of(folder: Path, digest: str, name: str) -> str:
    """The name under which this content was first uploaded: `name`, if it is new."""
    query = "INSERT INTO uploads VALUES (?, ?) ON CONFLICT DO UPDATE SET name = name RETURNING name"
    with database.visiting(folder, write=True) as db:
        return str(db.execute(query, (digest, storable(name))).fetchall()[0][0])
