"""What a person may decide about bugs. A running daemon obeys at once."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from oopswatch.consoles.status import ConsoleStatus
from oopswatch.fixes import TreeError, is_commit, releases_with
from oopswatch.store import (
    Client,
    InvalidChange,
    TriageResult,
    decisions,
    merging,
    search,
    splitting,
)


@dataclass(frozen=True)
class Decisions(Client):
    """Each takes ids as `Bugs.get` does, and changes all of its bugs or none."""

    tree: Path | None
    consoles: Callable[[], Sequence[ConsoleStatus]]

    mute = decisions.mute
    unmute = decisions.unmute
    reopen = decisions.reopen
    note = decisions.note
    link = decisions.link
    retitle = decisions.retitle
    merge = merging.merge
    split = splitting.split
    delete = decisions.delete
    undo = decisions.undo
    _resolve = decisions.resolve

    async def resolve(self, ids: Sequence[str], fixed_in: str | None = None) -> TriageResult:
        """Call bugs fixed, in this release, by this commit, or else in any later build."""
        if not (fixed_in and is_commit(fixed_in := fixed_in.strip())):
            return await self._resolve(ids, fixed_in)
        if not self.tree:
            raise InvalidChange("a commit needs a clone of the kernel: give --tree, or set `tree`")
        try:
            commit, releases = await asyncio.to_thread(releases_with, self.tree, fixed_in)
        except TreeError as error:
            raise InvalidChange(str(error)) from error
        return await self._resolve(ids, commit, releases)

    async def unmatched_labels(self, labels: Mapping[str, str]) -> str | None:
        """A warning if no console has all these labels, or had them when it crashed."""
        if not labels or any(labels.items() <= each.labels.items() for each in self.consoles()):
            return None
        if await search.has_labels(self.store, labels):
            return None
        pairs = " ".join(map("=".join, labels.items()))
        return f"No console has {pairs} so far, so this mutes nothing yet."
