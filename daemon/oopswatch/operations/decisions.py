"""What a person may decide about bugs. A running daemon obeys at once."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from oopswatch.consoles.status import ConsoleStatus
from oopswatch.fixes import TreeError, is_commit, releases_with
from oopswatch.operations.bugs import Bugs
from oopswatch.operations.storage import Storage
from oopswatch.runtime.clock import Clock
from oopswatch.store import InvalidChange, triage
from oopswatch.store.queries import search
from oopswatch.store.triage import TriageResult


@dataclass(frozen=True, slots=True)
class Decisions:
    """Each takes ids as `Bugs.get` does, and changes all of its bugs or none."""

    _store: Storage
    _clock: Clock
    _who: str | None
    _bugs: Bugs
    _consoles: Callable[[], Sequence[ConsoleStatus]]
    _tree: Path | None

    async def mute(
        self, ids: Sequence[str], for_s: float | None, labels: Mapping[str, str]
    ) -> TriageResult:
        """Stop the alerts: for a time or for good, on consoles with these labels or on all."""
        return await self._change(triage.mute, await self._whole(ids), for_s=for_s, labels=labels)

    async def unmatched_labels(self, labels: Mapping[str, str]) -> str | None:
        """A warning if no console has all these labels, or had them when it crashed."""
        if not labels or any(labels.items() <= each.labels.items() for each in self._consoles()):
            return None
        if await self._store.read(search.has_labels, labels):
            return None
        pairs = " ".join(map("=".join, labels.items()))
        return f"No console has {pairs} so far, so this mutes nothing yet."

    async def unmute(self, ids: Sequence[str]) -> TriageResult:
        """Lift every mute."""
        return await self._change(triage.unmute, await self._whole(ids))

    async def resolve(self, ids: Sequence[str], fixed_in: str | None) -> TriageResult:
        """Call bugs fixed, in this release, by this commit, or else in any later build."""
        bugs = await self._whole(ids)
        if not (fixed_in and is_commit(fixed_in := fixed_in.strip())):
            return await self._change(triage.resolve, bugs, fixed_in=fixed_in)
        if not self._tree:
            raise InvalidChange("a commit needs a clone of the kernel: give --tree, or set `tree`")
        try:
            commit, releases = await asyncio.to_thread(releases_with, self._tree, fixed_in)
        except TreeError as error:
            raise InvalidChange(str(error)) from error
        return await self._change(triage.resolve_by_commit, bugs, commit=commit, releases=releases)

    async def reopen(self, ids: Sequence[str]) -> TriageResult:
        """Take back `resolve`."""
        return await self._change(triage.reopen, await self._whole(ids))

    async def note(self, ids: Sequence[str], text: str) -> TriageResult:
        """Replace the note. An empty one removes it."""
        return await self._change(triage.note, await self._whole(ids), text=text)

    async def link(self, ids: Sequence[str], url: str) -> TriageResult:
        """Replace the link. An empty one removes it."""
        return await self._change(triage.link, await self._whole(ids), url=url)

    async def retitle(self, ids: Sequence[str], title: str) -> TriageResult:
        """Show one bug under another title. An empty one restores the parser's."""
        return await self._change(triage.retitle, await self._only(ids), title=title)

    async def merge(self, ids: Sequence[str]) -> TriageResult:
        """Merge bugs into the first."""
        return await self._change(triage.merge, await self._whole(ids))

    async def split(
        self, ids: Sequence[str], titles: Sequence[str], crashes: Sequence[str]
    ) -> TriageResult:
        """Move these titles or crashes out of one bug; with neither, take it apart."""
        bug, chosen = await self._only(ids), [(await self._bugs.look_up(c)).id for c in crashes]
        return await self._change(triage.split, bug, titles=titles, crashes=chosen)

    async def delete(self, ids: Sequence[str]) -> TriageResult:
        """Erase bugs for good. Each must be named by its own id."""
        matches = [await self._bugs.look_up(each) for each in ids]
        if crash := next((match for match in matches if match.is_crash), None):
            raise InvalidChange(
                f"{crash.id} is one crash, and only its whole bug {crash.bug.id} can go"
            )
        return await self._change(triage.delete, [match.id for match in matches])

    async def undo(self, change: int | None) -> TriageResult:
        """Take back the change with this number, or else the latest."""
        return await self._change(triage.undo, change)

    async def _change(
        self, change: Callable[..., TriageResult], subject: object, **arguments: object
    ) -> TriageResult:
        now = self._clock.now()
        return await self._store.write(change, subject, now, who=self._who, **arguments)

    async def _whole(self, ids: Sequence[str]) -> list[str]:
        return [(await self._bugs.get(each)).id for each in ids]

    async def _only(self, ids: Sequence[str]) -> str:
        if len(ids) != 1:
            raise InvalidChange("this can be done to only one bug at a time")
        return (await self._bugs.get(ids[0])).id
