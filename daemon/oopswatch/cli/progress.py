"""A progress bar that appears only once the input proves long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

SHOW_AFTER_S = 0.5  # Anything shorter is over before a bar could be read.


class ProgressBar:
    """Counts what is read. Draws on standard error if that is a terminal, and erases itself."""

    def __init__(
        self, total: int | None, unit: str = "bytes", clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._total, self._unit, self._done = total, unit, 0
        self._clock = clock
        self._wanted = sys.stderr.isatty()
        self._show_at = clock() + SHOW_AFTER_S
        self._bar: Progress | None = None

    def advance(self, amount: int) -> None:
        """Count more as read."""
        self.reach(self._done + amount, self._total)

    def reach(self, done: int, total: int | None) -> None:
        """Show that so much of the total has been read."""
        self._done = done
        if not self._wanted or self._clock() < self._show_at:
            return
        self._bar = self._bar or _new_bar(self._unit)
        self._bar.update(self._bar.task_ids[0], completed=done, total=total)
        self._bar.start()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Make room for other output. The bar stays away while that keeps coming."""
        self.close()
        yield
        self._show_at = self._clock() + SHOW_AFTER_S

    def close(self) -> None:
        """Erase the bar."""
        if self._bar and self._bar.live.is_started:
            self._bar.stop()


def _new_bar(unit: str) -> "Progress":
    from rich import console, progress

    sizes = progress.DownloadColumn(), progress.TransferSpeedColumn()
    bar = progress.Progress(
        progress.BarColumn(),
        *(sizes if unit == "bytes" else (progress.MofNCompleteColumn(), unit)),
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=None)
    return bar
