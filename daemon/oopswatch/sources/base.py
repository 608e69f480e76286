"""What a source is, and what it is given to write to."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, Protocol

from oopswatch.sources.watcher import Watcher

State = Literal["starting", "up", "down", "gone", "ended"]
"""`down` is a failure. `gone` is not: a console that a source discovered has left again."""

LostBytes = Literal["file_truncated", "parser_error", "spool_overrun", "spool_write"]
LostRecords = Literal["console_limit", "store_refused"]


class SourceError(Exception):
    """A source cannot be read for now. The message is for the operator."""


class Disconnected(SourceError):
    """The other side went away, as guests and boards do."""


class LiveStream(Protocol):
    """Bytes that cannot be read a second time. They are spooled, so feeding never waits."""

    @property
    def is_flooded(self) -> bool:
        """Whether it is better to let the writer wait a moment than to read more."""

    def connect(self, has_unread: Callable[[], bool]) -> None:
        """Begin an input. It is never taken to be silent while `has_unread()` is true."""

    def feed(self, data: bytes) -> None:
        """Take the next bytes."""

    def end_input(self) -> None:
        """Report what is still open. Later bytes are a new input."""

    async def drain(self) -> None:
        """Wait for the parser to catch up. Only for a writer that it is harmless to hold up."""


class ReplayableStream(Protocol):
    """Bytes that the source can read again after a restart, from a bookmark of its own."""

    @property
    def offset(self) -> int:
        """Where in the stream the next byte fed belongs. After a restart, the saved cursor."""

    @property
    def saved_bookmark(self) -> str | None:
        """The bookmark saved with the cursor; None for a stream that is new."""

    @property
    def deadline(self) -> float | None:
        """The event loop's time at which to look for input again and report any silence."""

    def start(self, bookmark_at: Callable[[int], str]) -> None:
        """Say how to make a bookmark from which the stream can be read again at some offset.

        The offsets asked for trail what was fed, and never go back within a generation.
        """

    async def feed(self, data: bytes) -> None:
        """Take the next bytes. Waits while the store is behind."""

    def silent_until(self, time: float) -> None:
        """Say that everything written before the event loop's `time` has been fed."""

    def end_input(self, resume_at: int | None = None) -> None:
        """Report what is still open, and go on from here or from a later offset."""

    def next_generation(self, offset: int = 0) -> None:
        """End the input and count offsets anew: what was read so far has been replaced."""


class Console(Protocol):
    """A source's handle on the daemon."""

    @property
    def name(self) -> str:
        """What people see in crashes, logs and health."""

    @property
    def discovered(self) -> bool:
        """Whether another source found it, so that it may leave without being missed."""

    @property
    def skip_history(self) -> bool:
        """Whether a stream with no cursor starts at its end rather than at its start."""

    @property
    def watcher(self) -> Watcher:
        """Tells of changes to files."""

    def set_state(self, state: State, reason: str | None = None) -> None:
        """Show this in health and metrics. Only changes are logged."""

    def lost_bytes(self, reason: LostBytes, count: int) -> None:
        """Count and log a loss."""

    def lost_records(self, reason: LostRecords, count: int = 1) -> None:
        """Count and log a loss whose size in bytes is unknown."""

    async def live(self) -> LiveStream:
        """This console's spooled stream; the same one on every call."""

    async def replayable(self) -> ReplayableStream:
        """This console's replayable stream; the same one on every call."""

    async def recall(self) -> str | None:
        """What was last given to `remember`, in this run or an earlier one."""

    def remember(self, note: str) -> None:
        """Keep a note across restarts."""

    def discover(
        self,
        address: str,
        name: str,
        *,
        labels: Mapping[str, str] | None = None,
        preexisting: bool = False,
    ) -> AbstractAsyncContextManager["Console"]:
        """A further console, for a source that finds many. `preexisting` ones may skip history."""


class Source(Protocol):
    """One SOURCE string, parsed. Making one does no I/O."""

    @property
    def address(self) -> str:
        """What is read, spelt one way. Cursors are kept under it, so it must never change."""

    @property
    def path(self) -> Path | None:
        """A file whose appearance means that it is worth trying again at once."""

    async def follow(self, console: Console) -> None:
        """Read for as long as possible.

        Raises `OSError` or `SourceError` to be tried again. Returns only if nothing more can come.
        """
