"""A path with wildcards: each match is a console for as long as it exists."""

import asyncio
import glob
import json
import os
import re
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

from oopswatch.sources.base import Console, Source
from oopswatch.sources.file.logfile import is_compressed, rotated_from
from oopswatch.sources.placeholders import PLACEHOLDER, as_glob, as_regex
from oopswatch.sources.supervisor import supervise
from oopswatch.sources.watcher import POLL_S

MAX_MATCHES = 10_000
"""More than one process can serve: a pattern that matches more is a mistake."""

_TOO_MANY = f"Matches more than {MAX_MATCHES:,} consoles; the rest are not followed"
_WILDCARD = re.compile(r"[*?[]")


def has_wildcards(text: str) -> bool:
    """Whether this is a pattern rather than a path."""
    return bool(_WILDCARD.search(as_glob(text)))


class GlobSource:
    """Runs one source for each match of a pattern."""

    path = None

    def __init__(self, pattern: str, source_at: Callable[[Path], Source]) -> None:
        parts = Path(pattern).parts
        fixed = list(takewhile(lambda part: not has_wildcards(part), parts))
        self._root = Path(*fixed).absolute()
        self._pattern = str(Path(*parts[len(fixed) :]))
        self._regex = as_regex(self._pattern)
        self._source_at = source_at
        self._members: set[str] = set()
        self._refused: set[str] = set()
        self._rotated: set[str] = set()
        # Capturing a label in place of a `*` leaves it the same source, with the same cursors.
        self.sample = source_at(self._root / PLACEHOLDER.sub("*", self._pattern))
        """A source of the kind that its matches are."""
        self.address = f"glob:{self.sample.address}"

    def covers(self, path: Path) -> bool:
        """Whether something at this path would be followed."""
        root = self._root
        return path.is_relative_to(root) and bool(
            self._regex.fullmatch(str(path.relative_to(root)))
        )

    async def follow(self, console: Console) -> None:
        loop = asyncio.get_running_loop()
        note = json.loads(await console.recall() or '{"members": [], "rotated": []}')
        self._rotated = set(note["rotated"])
        # A member that left while the daemon was down may have an untold crash in its spool.
        former, first_scan = set(note["members"]), True
        with console.watcher.watch(self._root, entries=True) as changes:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    found = await asyncio.to_thread(self._scan, self._members | former)
                    for match in self._admit(console, found | former):
                        self._members.add(match)
                        tasks.create_task(self._follow_match(console, match, first_scan))
                        await asyncio.sleep(0)  # Thousands starting at once would stop all else.
                    if self._refused:
                        console.set_state("down", _TOO_MANY)
                    else:
                        console.set_state("up")
                    note = {"members": sorted(self._members), "rotated": sorted(self._rotated)}
                    console.remember(json.dumps(note))
                    former, first_scan = set(), False
                    await changes.wait(loop.time() + POLL_S)

    def _admit(self, console: Console, found: set[str]) -> list[str]:
        new = sorted(found - self._members)
        room = MAX_MATCHES - len(self._members)
        if newly_refused := set(new[room:]) - self._refused:
            console.lost_records("console_limit", len(newly_refused))
        self._refused = set(new[room:])
        return new[:room]

    async def _follow_match(self, parent: Console, match: str, preexisting: bool) -> None:
        source = self._source_at(self._root / match)
        try:
            captured = self._regex.fullmatch(match)
            async with parent.discover(
                source.address,
                self._name(parent.name, match),
                labels=captured.groupdict() if captured else None,
                preexisting=preexisting,
            ) as console:
                await supervise(source, console)
        finally:
            self._members.discard(match)

    def _name(self, parent: str, match: str) -> str:
        """The SOURCE string for this match alone, or its path below the name that was set."""
        prefix, pattern, _ = parent.rpartition(self._pattern)
        return prefix + match if pattern else f"{parent}/{match}"

    def _scan(self, members: set[str]) -> set[str]:
        """The matches that are not yet members and are worth following."""
        found = glob.iglob(as_glob(self._pattern), root_dir=self._root, recursive=True)  # noqa: PTH207
        matches = set(filter(self._regex.fullmatch, found))
        if os.path.lexists(self._root / self._pattern):  # A name like `vm[1].log`.
            matches.add(self._pattern)
        self._rotated &= matches
        new = matches - members - self._rotated
        # A rotated file is read as a part of the log that it came from.
        logs = matches | members
        self._rotated |= {
            match
            for match in new
            if (rotated_from(match) in logs or is_compressed(match))
            and os.path.isfile(self._root / match)  # noqa: PTH113 (it never raises)
        }
        return {match for match in new - self._rotated if _may_be_console(self._root / match)}


def _may_be_console(path: Path) -> bool:
    try:
        return path.exists() and not path.is_dir()
    except OSError:
        return True  # Its console will show what is wrong.
