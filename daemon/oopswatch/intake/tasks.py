"""The background tasks of one console."""

import asyncio
from collections.abc import Coroutine


class Tasks:
    """Tasks in a group, which can be cancelled together. If one fails, so does its console."""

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
