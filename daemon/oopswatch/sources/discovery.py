"""Runs the consoles that one source finds: a glob's matches, a journal's hosts, cloud instances."""

import asyncio
from collections.abc import Mapping, Set

from oopswatch.sources.base import Console, Source
from oopswatch.sources.supervisor import supervise


def discovered_name(parent: Console, scheme: str, machine: str) -> str:
    """`SCHEME:MACHINE`, or `NAME/MACHINE` if the source was given a name."""
    name = parent.configured_name
    return f"{name}/{machine}" if name else f"{scheme}:{machine}"


async def follow_discovered(
    parent: Console,
    source: Source,
    name: str,
    *,
    labels: Mapping[str, str] | None = None,
    preexisting: bool = False,
) -> None:
    """Follow `source` as a console of its own, until it ends or vanishes."""
    async with parent.discover(
        source.address, name, labels=labels, preexisting=preexisting
    ) as console:
        await supervise(source, console)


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
        """`follow_discovered`, in the background. The key is taken for as long as that lasts."""
        self.keys.add(key)
        follow = follow_discovered(
            self._parent, source, name, labels=labels, preexisting=preexisting
        )
        self._tasks.create_task(follow).add_done_callback(lambda _: self.keys.discard(key))

    def update_state(self, remark: str | None = None) -> None:
        """Mark the source as up, unless it found consoles that it cannot follow."""
        if self._refused:
            reason = f"Matches more than {self._limit:,} consoles; the rest are not followed"
            self._parent.set_state("down", reason)
        else:
            self._parent.set_state("up", remark)
