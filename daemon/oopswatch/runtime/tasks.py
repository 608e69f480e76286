"""Background tasks that last as long as a block, and whose failure ends it."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager


class Tasks:
    """Tasks in a group, which can be cancelled together. If one fails, so does the group."""

    def __init__(self, group: asyncio.TaskGroup) -> None:
        self._group: asyncio.TaskGroup | None = group
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[object, object, None]) -> asyncio.Task[None] | None:
        """Run `work`, unless the tasks have been cancelled."""
        if self._group is None:
            work.close()
            return None
        task = self._group.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    def cancel(self) -> None:
        """Cancel every task, and start no more."""
        self._group = None
        for task in self._running:
            task.cancel()

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._running.remove(task)
        if not task.cancelled() and task.exception():
            self.cancel()  # The group is shutting down, and would refuse new tasks.


@asynccontextmanager
async def in_background(*jobs: Coroutine[object, object, None]) -> AsyncIterator[Tasks]:
    """Run `jobs`, and any that are added, until the block ends."""
    async with asyncio.TaskGroup() as group:
        tasks = Tasks(group)
        for job in jobs:
            tasks.start(job)
        try:
            yield tasks
        finally:
            tasks.cancel()
