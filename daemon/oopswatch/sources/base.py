"""What a source is, and what it is given to write to."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, Protocol

from oopswatch.clock import Clock
from oopswatch.console_status import State
from oopswatch.sources.stream.share import Share
from oopswatch.sources.watcher import Watcher

LostBytes = Literal["file_truncated", "gce_gap", "parser_error", "spool_overrun", "spool_write"]
LostRecords = Literal[
    "console_limit",
    "journal_gap",
    "kmsg_overrun",
    "netconsole_fragment",
    "netconsole_gap",
    "netconsole_overrun",
    "sender_refused",
    "store_refused",
    "unreadable_record",
]


class SourceError(Exception):
    """A source cannot be read for now. The message is for the operator."""


class Disconnected(SourceError):
    """The other side went away, as guests and boards do."""


class Refused(SourceError):
    """A command or a service said no, and must not be asked again too soon."""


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

    def save_bookmark(self) -> None:
        """Have the bookmark saved again, although nothing was fed."""

    async def feed(self, data: bytes) -> None:
        """Take the next bytes. Waits while the store is behind."""

    def silent_until(self, time: float) -> None:
        """Say that everything written before the event loop's `time` has been fed."""

    def end_input(self, resume_at: int | None = None) -> None:
        """Report what is still open, and go on from here or from a later offset."""

    def next_generation(self, offset: int = 0) -> None:
        """End the input and count offsets anew: what was read so far has been replaced."""


class BookmarkedStream(Protocol):
    """Bytes from a source that can go on after a bookmark of its own, but knows no offsets.

    What the parser needs to look back on is spooled, so nothing has to be read a second time.
    """

    @property
    def bookmark(self) -> str | None:
        """Go on with what comes after this. None for a stream that is new."""

    @property
    def deadline(self) -> float | None:
        """The event loop's time at which silence would tell a crash."""

    def connect(self, has_unread: Callable[[], bool]) -> None:
        """For a source that is not polled: it is silent whenever `has_unread()` is false."""

    async def feed(self, data: bytes, bookmark: str) -> None:
        """Take the next bytes, if any, and the place after them. Waits for a slow store."""

    def silent_until(self, time: float) -> None:
        """Say that a poll begun at the event loop's `time` brought nothing."""

    def end_input(self) -> None:
        """Report what is still open. Later bytes are a new input."""

    def set_origin(self, boot_id: str | None = None, written_at: float | None = None) -> None:
        """The boot and Unix time of what follows, where its text lacks them. A change ends the
        input."""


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
    def configured_name(self) -> str | None:
        """The `name` in the settings of the source that it is, or that found it."""

    @property
    def clock(self) -> Clock:
        """For every wait and age. Deadlines are on its monotonic time."""

    @property
    def watcher(self) -> Watcher:
        """Tells of changes to files."""

    @property
    def share(self) -> Share | None:
        """Where its live stream is offered again."""

    def identify(self, host: str) -> None:
        """Name the machine, for crashes whose text does not."""

    def set_state(self, state: State, reason: str | None = None) -> None:
        """Show this in health and metrics. Only changes are logged."""

    def lost_bytes(self, reason: LostBytes, count: int) -> None:
        """Count and log a loss."""

    def lost_records(self, reason: LostRecords, count: int = 1) -> None:
        """Count and log a loss whose size in bytes is unknown."""

    async def live(self, *, report_reboots: bool = False) -> LiveStream:
        """This console's spooled stream; the same one on every call.

        `report_reboots` is the default for this kind of source: whether a boot out of the blue
        is a crash. It is not where guests are killed routinely, or shutdowns are never seen.
        """

    async def bookmarked(self, *, report_reboots: bool = False) -> BookmarkedStream:
        """Likewise, in place of `live`, for a source that has bookmarks."""

    async def replayable(self) -> ReplayableStream:
        """This console's replayable stream; the same one on every call."""

    async def was_replayable(self) -> bool:
        """Whether an earlier run saved a replayable stream for this console."""

    async def saved_bookmarks(self) -> list[tuple[str, int]]:
        """Those of all consoles' replayable streams, each with the offset that it had reached."""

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

    @property
    def can_share(self) -> bool:
        """Whether its console can be typed into, and so be offered again on a socket."""

    async def follow(self, console: Console) -> None:
        """Read for as long as possible.

        Raises `OSError` or `SourceError` to be tried again. Returns only if nothing more can come.
        """
