"""The store as a command or an import uses it: directly, whether or not a daemon is running."""

import asyncio
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from oopswatch.store.commit import commit
from oopswatch.store.db import database
from oopswatch.store.db.codec import storable
from oopswatch.store.errors import FolderInUse
from oopswatch.store.folder import owning
from oopswatch.store.machines import kernel_runs
from oopswatch.store.recording import rekeying
from oopswatch.store.recording.rekeying import ParserSetup
from oopswatch.store.records import Batch, CommitResult
from oopswatch.store.transactions import Job, T


@dataclass(frozen=True, slots=True)
class DirectStore:
    """A `Storage` that blocks, and opens the database anew for each transaction."""

    folder: Path

    async def read(self, job: Job[T]) -> T:
        with database.visiting(self.folder) as db:
            return job(db)

    async def write(self, job: Job[T]) -> T:
        with database.visiting(self.folder, write=True) as db:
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
            database.migrate(path)
        with database.visiting(self.folder) as db:
            batches = rekeying.stale_bugs(db, parser)
        for batch in batches:
            with database.visiting(self.folder, write=True) as db:
                rekeying.apply(db, rekeying.reread(db, batch, parser), parser)

    def commit_imported(
        self,
        batches: Iterable[Batch],
        boots: Iterable[kernel_runs.ImportedBoot],
        parser: ParserSetup,
        now: float,
    ) -> list[CommitResult]:
        """Store old logs' crashes and boots, with no alert. Their bugs then count as announced."""
        with database.visiting(self.folder, write=True) as db:
            results = commit(db, batches, now, parser).results
            for boot in boots:
                kernel_runs.record_imported(db, boot)
        return results

    def first_name_of(self, digest: str, name: str) -> str:
        """The name under which this content was first uploaded: `name`, if it is new."""
        query = "INSERT INTO uploads VALUES (?, ?) ON CONFLICT DO UPDATE SET name = name"
        with database.visiting(self.folder, write=True) as db:
            rows = db.execute(f"{query} RETURNING name", (digest, storable(name))).fetchall()
        return str(rows[0]["name"])
