"""The store as a command or an import uses it: directly, whether or not a daemon is running."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection

from oopswatch.store.commit import commit
from oopswatch.store.db import database, schema
from oopswatch.store.db.codec import storable
from oopswatch.store.errors import FolderInUse, StoreError
from oopswatch.store.folder import owning
from oopswatch.store.machines import kernel_runs
from oopswatch.store.recording import rekeying
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.records import Batch, CommitResult
from oopswatch.store.transactions import Job, T

BUSY_TIMEOUT_S = 30.0
"""How long a command waits. In a crash storm, one of the daemon's transactions can take seconds."""


@dataclass(frozen=True, slots=True)
class DirectStore:
    """A `Storage` that blocks, and opens the database anew for each transaction."""

    folder: Path

    async def read(self, job: Job[T]) -> T:
        with visiting(self.folder) as db:
            return job(db)

    async def write(self, job: Job[T]) -> T:
        with visiting(self.folder, write=True) as db:
            return job(db)

    def outbox_event(self, target: str) -> asyncio.Event:
        """One that nobody waits for: a daemon also looks at its outbox unprompted."""
        return asyncio.Event()

    def prepare(self, parser: ParserSetup) -> None:
        """Create, upgrade and re-key the store, unless a daemon is there to do so."""
        path = self.folder / database.FILE_NAME
        with ExitStack() as stack, database.explained(path):
            try:
                stack.enter_context(owning(self.folder))
            except FolderInUse:
                return
            schema.migrate(path)
        with visiting(self.folder) as db:
            batches = rekeying.stale_bugs(db, parser)
        for batch in batches:
            with visiting(self.folder, write=True) as db:
                rekeying.apply(db, rekeying.reread(db, batch, parser), parser)

    def commit_imported(
        self,
        batches: Iterable[Batch],
        boots: Iterable[kernel_runs.ImportedBoot],
        parser: ParserSetup,
        now: float,
    ) -> list[CommitResult]:
        """Store old logs' crashes and boots, with no alert. Their bugs then count as announced."""
        with visiting(self.folder, write=True) as db:
            results = commit(db, batches, now, parser).results
            for boot in boots:
                kernel_runs.record_imported(db, boot)
        return results

    def first_name_of(self, digest: str, name: str) -> str:
        """The name under which this content was first uploaded: `name`, if it is new."""
        query = "INSERT INTO uploads VALUES (?, ?) ON CONFLICT DO UPDATE SET name = name"
        with visiting(self.folder, write=True) as db:
            rows = db.execute(f"{query} RETURNING name", (digest, storable(name))).fetchall()
        return str(rows[0]["name"])


@contextmanager
def visiting(folder: Path, *, write: bool = False) -> Iterator[Connection]:
    """One transaction on an existing store, for a command that may run beside the daemon."""
    path = folder / database.FILE_NAME
    with database.explained(path):
        if not path.exists():
            raise StoreError(f"no oopswatch database in {folder}: is that the right --state?")
        if not schema.is_current(path):
            with owning(folder):  # Never change the schema under an older, running daemon.
                schema.migrate(path)
        with (
            closing(database.connect(path, BUSY_TIMEOUT_S)) as db,
            database.write_transaction(db, path) if write else database.transaction(db),
        ):
            yield db
