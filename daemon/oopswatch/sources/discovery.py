"""Runs the consoles that one source finds: a glob's matches, a journal's hosts, cloud instances."""

import asyncio
from collections.abc import Mapping, Set

from oopswatch.sources.base import Console, Source
from oopswatch.sources.supervisor import supervise


def discovered_name(parent: Console, scheme: str, machine: str) -> str:
    """`SCHEME:MACHINE`, or `NAME/MACHINE` if the source was given a name."""
    name = parent.configured_name
    return f"{name}/{machine}" if name else f"{scheme}:{machine}"


class DiscoveredConsoles:
    """The consoles that a source is following, up to a limit. The source chooses their keys."""

    def __init__(self, parent: Console, tasks: asyncio.TaskGroup, limit: int) -> None:
        self.keys: set[str] = set()
        self._parent, self._tasks, self._limit = parent, tasks, limit
        self._refused: set[str] = set()

    def admit(self, found: Set[str]) -> list[str]:
        """The new keys that there is room for. Each of the others is counted as a loss, once."""
        new, room = sorted(found - self.keys), self._limit - len(self.keys)
        refused = set(new[room:])
        if newly_refused := refused - self._refused:
            self._parent.lost("console_limit", len(newly_refused))
        self._refused = refused
        return new[:room]

    def start(
        self,
        key: str,
        source: Source,
        name: str,
        *,
        preexisting: bool,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """Follow `source` as a console of its own, until it ends or vanishes."""

        async def follow() -> None:
            try:
                async with self._parent.discover(
                    source.address, name, labels=labels, preexisting=preexisting
                ) as console:
                    await supervise(source, console)
            finally:
                self.keys.discard(key)

        self.keys.add(key)
        self._tasks.create_task(follow())

    def update_state(self, remark: str | None = None) -> None:
        """Mark the source as up, unless it found consoles that it cannot follow."""
        if self._refused:
            reason = f"Matches more than {self._limit:,} consoles; the rest are not followed"
            self._parent.set_state("down", reason)
        else:
            self._parent.set_state("up", remark)
