"""Keeps all the requests to one project within its quota."""

import asyncio
from weakref import WeakValueDictionary

FIRST_HOLD_S = 2.0
LONGEST_HOLD_S = 60.0
"""Google refills a quota every minute."""


class Budget:
    """Spaces requests evenly, first come first served, so that no instance starves."""

    def __init__(self) -> None:
        self._queue = asyncio.Lock()
        self._free_at = 0.0
        self._held_until = 0.0
        self._hold_s = FIRST_HOLD_S

    async def spend(self, requests_per_minute: int) -> None:
        """Wait for the turn to make one request."""
        loop = asyncio.get_running_loop()
        async with self._queue:
            while (wait_s := max(self._free_at, self._held_until) - loop.time()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(wait_s)
            self._free_at = loop.time() + 60 / requests_per_minute

    def note_refusal(self) -> None:
        """Hold all requests, for longer each time. Those that were under way count as one."""
        now = asyncio.get_running_loop().time()
        if now >= self._held_until:
            self._held_until = now + self._hold_s
            self._hold_s = min(2 * self._hold_s, LONGEST_HOLD_S)

    def note_success(self) -> None:
        """The quota has room again."""
        if asyncio.get_running_loop().time() >= self._held_until:
            self._hold_s = FIRST_HOLD_S


_in_use: WeakValueDictionary[tuple[object, ...], Budget] = WeakValueDictionary()


def budget_of(endpoint: str, project: str) -> Budget:
    """The quota is the project's, so separate sources have to share it."""
    return _in_use.setdefault((asyncio.get_running_loop(), endpoint, project), Budget())
