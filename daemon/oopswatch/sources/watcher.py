"""Wakes readers when their files change: one inotify instance and one slow poll for all."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog
import watchfiles

from oopswatch.runtime.clock import Clock
from oopswatch.runtime.tasks import in_background
from oopswatch.sources.threads import in_thread

POLL_S = 2.0
"""The poll covers what inotify cannot see (NFS, folders that do not exist yet). It costs one
`stat` per path, so 1,000 idle files stay well under 1% of a core."""

BATCH_MS = 50
"""Changes are gathered for this long, so a busy file is read in a few large pieces."""

MIN_POLL_GAP_S = 0.2
"""The least time between two polls, however fast new folders come."""

HUNG_STAT_S = 1.0
"""A folder in which a `stat` takes this long is left out of the polls until that call returns."""

_Stat = os.stat_result | None

log = structlog.get_logger()


class PathChanges:
    """The changes to one path. A wake-up may be spurious, but none is missed for long."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._changed = clock, asyncio.Event()

    def notify(self) -> None:
        """End the current wait, or else the next one."""
        self._changed.set()

    async def wait(self, deadline: float | None = None) -> None:
        """Return after a change, or at the monotonic time `deadline`."""
        if deadline is None:
            await self._changed.wait()
        else:
            await self._clock.sleep(deadline - self._clock.monotonic(), until=self._changed)
        self._changed.clear()


class Watcher:
    """Watches any number of paths, which need not exist, for as long as `run` runs."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._readers: dict[str, set[PathChanges]] = {}
        self._folder_readers: dict[str, set[PathChanges]] = {}
        self._folders: dict[str, int] = {}
        """The folders that inotify is watching, with their inodes."""
        self._hung: set[str] = set()
        """The folders in which a thread is stuck."""
        self._has_warned = False
        self._folders_missing = PathChanges(self._clock)

    @contextmanager
    def watch(self, path: Path, *, entries: bool = False) -> Iterator[PathChanges]:
        """The changes to a file, or with `entries` the names that come and go in a folder."""
        table = self._folder_readers if entries else self._readers
        changes, name = PathChanges(self._clock), str(path)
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
                    await in_thread(check)
                    await changes.wait()

        try:
            async with in_background(check_each_change()):
                await work
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def run(self) -> None:
        """Watch until cancelled."""
        seen: dict[str, object] = {}
        stop = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            try:
                while True:
                    stats = await self._stat_all(self._wanted_folders(), tasks)
                    wanted = {name: stat.st_ino for name, stat in stats.items() if stat}
                    if not wanted.items() <= self._folders.items():
                        # An inotify instance cannot be given more folders, so it is replaced.
                        stop.set()
                        self._folders, stop = wanted, asyncio.Event()
                        tasks.create_task(self._listen(list(wanted), stop))
                        await asyncio.sleep(0)  # Listen before polling, so no change is missed.
                    seen = await self._poll(seen, tasks)
                    await self._clock.sleep(MIN_POLL_GAP_S)
                    await self._folders_missing.wait(self._clock.monotonic() + POLL_S)
            finally:
                stop.set()

    def _wanted_folders(self) -> set[str]:
        return {*map(_folder_of, self._readers), *self._folder_readers}

    async def _stat_all(self, names: set[str], tasks: asyncio.TaskGroup) -> dict[str, _Stat]:
        """The `stat` of each path, except those in a folder that hangs, as a dead mount does."""
        stats: dict[str, _Stat] = {}
        folders = self._wanted_folders()

        def stat_each(queue: list[str]) -> None:
            while queue:
                name = queue[-1]
                stats[name] = _stat(name)
                del queue[-1:]

        while queue := [name for name in names - stats.keys() if not self._is_hung(name)]:
            thread, left = tasks.create_task(in_thread(stat_each, queue)), None
            while not thread.done() and left != len(queue):
                left = len(queue)
                await asyncio.wait([thread], timeout=HUNG_STAT_S)
            for name in queue[-1:]:  # The thread is stuck at this one.
                self._skip_until(thread, name if name in folders else _folder_of(name))
            queue.clear()
        return stats.copy()

    def _is_hung(self, name: str) -> bool:
        return bool(self._hung) and not self._hung.isdisjoint((name, _folder_of(name)))

    def _skip_until(self, thread: asyncio.Task[None], folder: str) -> None:
        log.warning("a folder does not answer; its files are not polled", folder=folder)
        self._hung.add(folder)
        thread.add_done_callback(lambda _: self._hung.discard(folder))

    async def _poll(self, seen: dict[str, object], tasks: asyncio.TaskGroup) -> dict[str, object]:
        stats = await self._stat_all({*self._readers, *self._folder_readers}, tasks)
        now: dict[str, object] = {
            name: stat and (stat.st_ino, stat.st_size, stat.st_ctime_ns)
            for name, stat in stats.items()
        }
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
                        _notify(self._folder_readers, _folder_of(name))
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


def _folder_of(name: str) -> str:
    return name.rpartition("/")[0] or "/"


def _stat(name: str) -> _Stat:
    try:
        return os.stat(name)  # noqa: PTH116 (making a Path costs more than the call)
    except OSError:
        return None
