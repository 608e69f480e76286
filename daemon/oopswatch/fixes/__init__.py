"""Searches a kernel's git history for the commit that fixes a crash."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from oopswatch.fixes.git import Repository, TreeError, is_commit
from oopswatch.fixes.index import Progress, open_index
from oopswatch.fixes.search import Fix, Search
from oopswatch.fixes.tags import first_in_each_series
from oopswatch.kernel import Crash

__all__ = [
    "Fix",
    "Repository",
    "Search",
    "TreeError",
    "is_commit",
    "likely_fix",
    "releases_with",
    "searching",
]

LOOK_UP_S = 1.0
"""A look-up takes under 50 ms. This keeps a disk that hangs from holding up an alert or a page."""


@contextmanager
def searching(tree: Path, progress: Progress | None = None) -> Iterator[Search]:
    """A search of a clone. With `progress`, its index is first brought up to date."""
    repository = Repository(tree)
    with open_index(repository, progress) as index:
        yield Search(repository, index)


async def likely_fix(tree: Path | None, crash: Crash | None) -> Fix | None:
    """The likely fix, if the index as it now is has one to give at once."""

    def look_up(tree: Path, crash: Crash) -> Fix | None:
        with searching(tree) as search:
            return search.likely_fix(crash)

    if tree and crash:
        with suppress(TreeError, TimeoutError):
            return await asyncio.wait_for(asyncio.to_thread(look_up, tree, crash), LOOK_UP_S)
    return None


def releases_with(tree: Path, name: str) -> tuple[str, list[str]]:
    """A commit's whole id, and the first release of each series with it or with a backport."""
    repository = Repository(tree)
    if not (commit := repository.commit_id(name)):
        raise TreeError(f"{tree} has no commit {name}: fetch it first")
    with open_index(repository) as index:
        return commit, first_in_each_series(index.copies(commit).values())
