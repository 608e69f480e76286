"""How the operations reach the store: through the daemon, or from a command beside it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from oopswatch.store.db.database import visiting

P = ParamSpec("P")
T = TypeVar("T")


class Storage(Protocol):
    """Runs the store's own queries and changes, each in a transaction. A Store is one."""

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a query."""

    async def write(
        self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Make a change."""

    def outbox_event(self, target: str) -> asyncio.Event:
        """To be set when the target has an alert to send."""


@dataclass(frozen=True, slots=True)
class StateFolder:
    """The Storage of a command, which works with or without a daemon on the folder."""

    path: Path

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with visiting(self.path) as db:
            return query(db, *args, **kwargs)

    async def write(
        self, change: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with visiting(self.path, write=True) as db:
            return change(db, *args, **kwargs)

    def outbox_event(self, target: str) -> asyncio.Event:
        """One that nobody waits for: a daemon also looks at its outbox unprompted."""
        return asyncio.Event()
