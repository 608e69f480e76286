"""A path with wildcards: each match is a console for as long as it exists."""

import asyncio
import glob
import json
import os
import re
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path

import msgspec

from oopswatch.sources.base import Console, Source
from oopswatch.sources.discovery import DiscoveredConsoles
from oopswatch.sources.file.logfile import is_compressed, rotated_from
from oopswatch.sources.file.source import refuse_compressed
from oopswatch.sources.threads import in_thread
from oopswatch.sources.watcher import POLL_S
from oopswatch.text.placeholders import as_glob, as_regex

MAX_MATCHES = 10_000
"""More than one process can serve: a pattern that matches more is a mistake."""

_WILDCARD = re.compile(r"[*?[]")


def has_wildcards(text: str) -> bool:
    """Whether this is a pattern rather than a path."""
    return bool(_WILDCARD.search(text)) or as_glob(text) != text


class _Matches(msgspec.Struct):
    """What a glob saves. It goes through `json`, which unlike msgspec takes any file's name."""

    members: list[str] = []
    rotated: list[str] = []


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
        self._rotated: set[str] = set()
        # `{name}` and `*` give one address, so that capturing a label keeps the saved cursors.
        sample = source_at(self._root / as_glob(self._pattern, "*"))
        self.address = f"glob:{sample.address}"

    def matches(self, path: Path) -> bool:
        """Whether the pattern matches this path."""
        root = self._root
        return path.is_relative_to(root) and bool(
            self._regex.fullmatch(str(path.relative_to(root)))
        )

    async def follow(self, console: Console) -> None:
        refuse_compressed(self._pattern)
        saved = msgspec.convert(json.loads(await console.load_state() or "{}"), _Matches)
        self._rotated = set(saved.rotated)
        # A match that vanished while the daemon was down may still have a crash in its spool.
        former, first_scan = set(saved.members), True
        has_matched = False
        with console.watcher.watch(self._root, entries=True) as changes:
            async with asyncio.TaskGroup() as tasks:
                consoles = DiscoveredConsoles(console, tasks, MAX_MATCHES)
                while True:
                    found = await in_thread(self._scan, consoles.keys | former)
                    for match in consoles.admit(found | former):
                        source = self._source_at(self._root / match)
                        name, labels = self._name(console.name, match), self._labels(match)
                        consoles.start(match, source, name, labels=labels, preexisting=first_scan)
                        await asyncio.sleep(0)  # Thousands starting at once would stall the loop.
                    has_matched = has_matched or bool(consoles.keys)
                    consoles.update_state(None if has_matched else "Nothing has matched yet")
                    saved = _Matches(sorted(consoles.keys), sorted(self._rotated))
                    console.save_state(json.dumps(msgspec.to_builtins(saved)))
                    former, first_scan = set(), False
                    await changes.wait(console.clock.monotonic() + POLL_S)

    def _name(self, parent: str, match: str) -> str:
        """The SOURCE string for this match alone, or its path below the name that was set."""
        prefix, pattern, _ = parent.rpartition(self._pattern)
        return prefix + match if pattern else f"{parent}/{match}"

    def _labels(self, match: str) -> dict[str, str]:
        captured = self._regex.fullmatch(match)
        return captured.groupdict() if captured else {}

    def _scan(self, followed: set[str]) -> set[str]:
        """The matches that are not yet followed, except folders and rotated files. It blocks."""
        found = glob.iglob(as_glob(self._pattern), root_dir=self._root, recursive=True)  # noqa: PTH207
        matches = set(filter(self._regex.fullmatch, found))
        if os.path.lexists(self._root / self._pattern):  # A name like `vm[1].log`.
            matches.add(self._pattern)
        self._rotated &= matches
        new = matches - followed - self._rotated
        # A rotated file is read as a part of the log that it came from.
        logs = matches | followed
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
        return True  # Its console will show the error.
