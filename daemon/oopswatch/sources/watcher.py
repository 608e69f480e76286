"""Wakes readers when their files change: one inotify instance and one slow poll for all."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import structlog
import watchfiles

POLL_S = 2.0
"""The poll covers what inotify cannot see (NFS, folders that do not exist yet). It costs one
`stat` per path, so 1,000 idle files stay well under 1% of a core."""

BATCH_MS = 50
"""PathChanges are gathered for this long, so a busy file is read in a few large pieces."""

MIN_POLL_GAP_S = 0.2
"""The least time between two polls, however fast new folders come."""

log = structlog.get_logger()


class PathChanges:
    """The changes to one path. A wake-up may be spurious, but none is missed for long."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def notify(self) -> None:
        """End the current wait, or else the next one."""
        self._changed.set()

    async def wait(self, deadline: float | None = None) -> None:
        """Return after a change, or at the event loop's time `deadline`."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self._changed.wait()
        self._changed.clear()


class Watcher:
    """Watches any number of paths, which need not exist, for as long as `run` runs."""

    def __init__(self) -> None:
        self._readers: dict[str, set[PathChanges]] = {}
        self._folder_readers: dict[str, set[PathChanges]] = {}
        self._folders: dict[str, int] = {}
        """The folders that inotify is watching, with their inodes."""
        self._has_warned = False
        self._folders_missing = PathChanges()

    @contextmanager
    def watch(self, path: Path, *, entries: bool = False) -> Iterator[PathChanges]:
        """PathChanges to a file, or with `entries` the names that come and go in a folder."""
        table = self._folder_readers if entries else self._readers
        changes, name = PathChanges(), str(path)
        table.setdefault(name, set()).add(changes)
        if str(path if entries else path.parent) not in self._folders:
            self._folders_missing.notify()
        try:
            yield changes
        finally:
            table[name].discard(changes)
            if not table[name]:
                del table[name]

    async def guard(
        self,
        path: Path,
        check: Callable[[], object],
        work: Coroutine[None, None, None],
        *,
        entries: bool = False,
    ) -> None:
        """Run `work`, and call `check` in a thread whenever `path` changes.

        If `check` raises, the work is cancelled and the error is raised here.
        """

        async def check_each_change() -> None:
            with self.watch(path, entries=entries) as changes:
                while True:
                    await asyncio.to_thread(check)
                    await changes.wait()

        try:
            async with asyncio.TaskGroup() as tasks:
                checking = tasks.create_task(check_each_change())
                await work
                checking.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def run(self) -> None:
        """Watch until cancelled."""
        loop = asyncio.get_running_loop()
        seen: dict[str, object] = {}
        stop = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            try:
                while True:
                    wanted = await asyncio.to_thread(_inodes, self._wanted_folders())
                    if not wanted.items() <= self._folders.items():
                        # An inotify instance cannot be given more folders, so it is replaced.
                        stop.set()
                        self._folders, stop = wanted, asyncio.Event()
                        tasks.create_task(self._listen(list(wanted), stop))
                        await asyncio.sleep(0)  # Listen before polling, so no change is missed.
                    seen = await self._poll(seen)
                    await asyncio.sleep(MIN_POLL_GAP_S)
                    await self._folders_missing.wait(loop.time() + POLL_S)
            finally:
                stop.set()

    def _wanted_folders(self) -> set[str]:
        return {name.rpartition("/")[0] or "/" for name in self._readers} | {*self._folder_readers}

    async def _poll(self, seen: dict[str, object]) -> dict[str, object]:
        now = await asyncio.to_thread(_signatures, [*self._readers, *self._folder_readers])
        for name, signature in now.items():
            if name not in seen or seen[name] != signature:
                _notify(self._readers, name)
                _notify(self._folder_readers, name)
        return now

    async def _listen(self, folders: list[str], stop: asyncio.Event) -> None:
        try:
            async for batch in watchfiles.awatch(
                *folders,
                watch_filter=None,
                debounce=BATCH_MS,
                step=BATCH_MS,
                stop_event=stop,
                recursive=False,
                ignore_permission_denied=True,
            ):
                for change, name in batch:
                    _notify(self._readers, name)
                    if change is not watchfiles.Change.modified:
                        _notify(self._folder_readers, name.rpartition("/")[0] or "/")
                    if change is watchfiles.Change.deleted:
                        self._folders.pop(name, None)  # Its successor may get the same inode.
        except FileNotFoundError:
            self._folders = {}  # A folder was just removed; the next poll leaves it out.
        except Exception as error:  # Out of watches, a name that is not UTF-8, ...
            if not self._has_warned:
                log.warning("inotify failed; polling instead", error=str(error), every_s=POLL_S)
            self._has_warned = True


def _notify(table: dict[str, set[PathChanges]], name: str) -> None:
    for changes in table.get(name, ()):
        changes.notify()


def _stats(names: Iterable[str]) -> Iterator[tuple[str, os.stat_result | None]]:
    for name in names:
        try:
            yield name, os.stat(name)  # noqa: PTH116 (making a Path costs more than the call)
        except OSError:
            yield name, None


def _inodes(names: Iterable[str]) -> dict[str, int]:
    return {name: stat.st_ino for name, stat in _stats(names) if stat}


def _signatures(names: Iterable[str]) -> dict[str, object]:
    return {
        name: stat and (stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in _stats(names)
    }
