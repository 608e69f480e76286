"""The limits on consoles and file descriptors. A console past them is refused."""

import resource
from contextlib import suppress

from oopswatch.sources.base import Refused

MAX_CONSOLES = 10_000
"""Several times what one core can serve at 115200 baud, since most consoles are mostly idle."""

SPARE_DESCRIPTORS = 128
"""Never given to consoles: the database, webhooks and the web server must not run out."""

WANTED_DESCRIPTORS = 65_536
"""Two for each console, and plenty for shares and commands."""


def raise_descriptor_limit() -> int:
    """Raise the soft limit as far as is useful and allowed, and return it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):  # A sandbox may forbid it.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, WANTED_DESCRIPTORS)), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


class DescriptorBudget:
    """The consoles that are being read, and the descriptors that each may hold."""

    def __init__(self, descriptor_limit: int) -> None:
        self._descriptor_limit = descriptor_limit
        self._held: dict[str, int] = {}
        self._descriptors = SPARE_DESCRIPTORS

    def admit(self, address: str, descriptors: int) -> None:
        """Raises `Refused`, with what to do about it, if there is no room."""
        self.release(address)
        if len(self._held) >= MAX_CONSOLES:
            raise Refused(f"Over the limit of {MAX_CONSOLES:,} consoles; run a second daemon")
        if self._descriptors + descriptors > self._descriptor_limit:
            raise Refused(
                f"Too many consoles for a limit of {self._descriptor_limit} open files; "
                f"set `ulimit -n` or LimitNOFILE= to {WANTED_DESCRIPTORS}"
            )
        self._held[address] = descriptors
        self._descriptors += descriptors

    def release(self, address: str) -> None:
        """Give up a console's place, if it has one."""
        self._descriptors -= self._held.pop(address, 0)
