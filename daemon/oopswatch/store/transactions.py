"""The store's boundary: each query and change is declared once, with `@reads` or `@writes`.

A declared function is written to take a connection, which only the store has. Others give it the
store instead, and await it: `await outbox.backlogs(store, "held")`. It then runs in a transaction
of its own, on a reader or the writer, so no caller has to know which.
"""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from oopswatch.runtime.clock import Clock

P = ParamSpec("P")
T = TypeVar("T")

Job = Callable[[Connection], T]


class Storage(Protocol):
    """What a declared function runs on: the daemon's `Store`, or a command's `DirectStore`."""

    @property
    def folder(self) -> Path:
        """The state folder."""

    async def read(self, job: Job[T]) -> T:
        """Run a job on one snapshot of the database. Only the store calls it."""

    async def write(self, job: Job[T]) -> T:
        """Run a job whole or not at all, and wait until it is on the disk. Likewise."""

    def outbox_event(self, target: str) -> asyncio.Event:
        """To be set when the target has an alert to send."""


@dataclass(frozen=True)
class Client:
    """One person's use of a store. A declared function that a subclass lists is a method of it."""

    store: Storage
    clock: Clock
    who: str | None
    """The person's name in the history of the bugs that they change."""


class Transaction(Generic[P, T]):
    """A declared function. Given a connection, it is one step of the transaction under way."""

    def __init__(self, work: Callable[Concatenate[Connection, P], T], *, is_change: bool) -> None:
        self._work, self._is_change, self.__doc__ = work, is_change, work.__doc__

    @overload
    def __call__(
        self, on: Storage, /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, T]: ...

    @overload
    def __call__(self, on: Connection, /, *args: P.args, **kwargs: P.kwargs) -> T: ...

    def __call__(self, on: Storage | Connection, /, *args: P.args, **kwargs: P.kwargs) -> object:
        if isinstance(on, Connection):
            return self._work(on, *args, **kwargs)
        run = on.write if self._is_change else on.read
        return run(lambda db: self._work(db, *args, **kwargs))

    def __get__(self, client: Client, owner: type) -> Callable[P, Coroutine[Any, Any, T]]:
        return lambda *args, **kwargs: self(client.store, *args, **kwargs)


def reads(query: Callable[Concatenate[Connection, P], T]) -> Transaction[P, T]:
    """Declare a query."""
    return Transaction(query, is_change=False)


def writes(change: Callable[Concatenate[Connection, P], T]) -> Transaction[P, T]:
    """Declare a change."""
    return Transaction(change, is_change=True)
