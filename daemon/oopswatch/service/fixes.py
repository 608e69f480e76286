"""Keeps the index of the configured kernel tree current, as its owner fetches new commits."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

import structlog

from oopswatch.fixes import TreeError, releases_with
from oopswatch.runtime.processes import run_in_group
from oopswatch.store import Store, StoreError, resolution

REFRESH_S = 600.0

log = structlog.get_logger()


async def follow_tree(tree: Path, store: Store) -> None:
    """Until cancelled. A process of its own reads the commits, so that no console waits for it."""
    command = ["nice", sys.executable, "-m", "oopswatch", "fixes", f"--tree={tree}"]
    while True:
        try:
            async with run_in_group(command, os.environ) as indexer:
                await indexer.exited.wait()
            if indexer.status:
                raise TreeError(indexer.output.strip())
        except (OSError, TreeError) as error:
            log.warning("cannot look for fixes", reason=str(error))
        else:
            with suppress(StoreError):  # The store reports it.
                await _follow_backports(tree, store)
        await store.clock.sleep(REFRESH_S)


async def _follow_backports(tree: Path, store: Store) -> None:
    for commit in await resolution.fixing_commits(store):
        with suppress(TreeError):  # It was resolved with another tree.
            _, releases = await asyncio.to_thread(releases_with, tree, commit)
            await resolution.set_fixed_releases(store, commit, releases)
