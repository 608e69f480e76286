"""What a person may ask about the consoles of the running daemon."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from oopswatch.consoles import tails
from oopswatch.consoles.status import ConsoleStatus, matching
from oopswatch.store import UnknownId


@dataclass(frozen=True, slots=True)
class Consoles:
    """The watched consoles, and the retired ones whose output the state folder still has."""

    folder: Path
    _watched: Callable[[], Sequence[ConsoleStatus]]

    async def listed(self, words: str, *, retired: bool) -> list[ConsoleStatus]:
        """Those that have the words. Finding the `retired` ones too reads the disk."""
        found = self._watched()
        if retired:
            found = [*found, *await asyncio.to_thread(tails.retired, self.folder, found)]
        return await asyncio.to_thread(matching, found, words)

    async def find(self, name: str) -> ConsoleStatus | None:
        """The console with this source or name."""
        return await asyncio.to_thread(tails.find, self.folder, self._watched(), name)

    async def get(self, name: str) -> ConsoleStatus:
        """As `find`, for one that must exist."""
        if status := await self.find(name):
            return status
        raise UnknownId("no such console is being watched, and none of its output is kept")

    async def tail(self, console: ConsoleStatus, lines: int) -> list[str]:
        """A console's last lines."""
        return await asyncio.to_thread(tails.last_lines, self.folder, console.source, lines)
