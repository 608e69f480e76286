"""The consoles of the running daemon, as the pages and the API ask for them."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from oopswatch.consoles import tails
from oopswatch.consoles.status import ConsoleStatus, matching
from oopswatch.store import Page, UnknownId, paging
from oopswatch.web.inputs import ConsoleQuery


@dataclass(frozen=True, slots=True)
class Consoles:
    """The watched consoles, and the retired ones whose output the state folder still has."""

    _folder: Path
    _watched: Callable[[], Sequence[ConsoleStatus]]

    async def listed(self, query: ConsoleQuery) -> list[ConsoleStatus]:
        """Those that have the query's words. Retired ones only if it asks: that reads the disk."""
        found = self._watched()
        if query.retired:
            found = [*found, *await asyncio.to_thread(tails.retired, self._folder, found)]
        return await asyncio.to_thread(matching, found, query.q)

    async def find(self, name: str) -> ConsoleStatus | None:
        """The console with this source or name."""
        return await asyncio.to_thread(tails.find, self._folder, self._watched(), name)

    async def get(self, name: str) -> ConsoleStatus:
        """As `find`, for one that must exist."""
        if status := await self.find(name):
            return status
        raise UnknownId("no such console is being watched, and none of its output is kept")

    async def tail(self, console: ConsoleStatus, lines: int) -> list[str]:
        """A console's last lines."""
        return await asyncio.to_thread(tails.last_lines, self._folder, console.source, lines)


def page_of(
    consoles: Sequence[ConsoleStatus], query: ConsoleQuery, state_of: Callable[[ConsoleStatus], str]
) -> tuple[Page[ConsoleStatus], Counter[str]]:
    """A page of the consoles in the query's state, and how many are in each state."""
    wanted = [each for each in consoles if query.state in (None, state_of(each), each.condition)]
    page = paging.cut(wanted, lambda console: console.rank, query.window)
    return page, Counter(map(state_of, consoles))
