"""What a source is, and what the daemon gives it to write to."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from pathlib import Path
from typing import Literal, Protocol

from oopswatch.consoles.status import State
from oopswatch.runtime.clock import Clock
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
    "syslog_overrun",
    "unreadable_record",
]


class SourceError(Exception):
    """A source cannot be read for now. The message is for the operator."""


class Disconnected(SourceError):
    """The other side went away, as guests and boards do."""


class Refused(SourceError):
    """A command or a service said no, and must not be asked again too soon."""


class Stream(Protocol):
    """One console's bytes on their way to the parser."""

    bookmark: str | None
    """Where the source resumes after a restart, in its own terms. None for a new stream."""

    def silent_until(self, when: float) -> None:
        """Say that all that was printed before this monotonic time has been given to the stream."""

    def end_input(self) -> None:
        """Emit the reports that are still open. Later bytes are a new input."""


class LiveStream(Stream, Protocol):
    """Bytes that the source does not read a second time. The daemon keeps them in a spool."""

    @property
    def is_flooded(self) -> bool:
        """Whether it is better to let the writer wait a moment than to read more."""

    def connected(self, has_unread: Callable[[], bool]) -> AbstractContextManager[None]:
        """For a source that is not polled: it is silent whenever `has_unread()` is false."""

    def append(self, data: bytes, bookmark: str | None = None) -> None:
        """Take the next bytes, if any, and the bookmark that follows them. It never waits."""

    async def feed(self, data: bytes, bookmark: str | None = None) -> None:
        """`append`, and wait for the parser. For a writer that it is harmless to hold up."""

    def reconnected(self) -> None:
        """Say that what follows may start with history that the stream has had before."""

    async def report_reboot(self, boot_id: str, kernel: str, last_lines: bytes | None) -> None:
        """Report that an earlier boot ended unannounced. By default, its lines are the spool's."""

    def set_origin(self, boot_id: str | None = None, written_at: float | None = None) -> None:
        """Give the boot of what follows, or when an earlier boot saved it. A change ends input."""


class ReplayableStream(Stream, Protocol):
    """Bytes that the source reads again after a restart, from the offset of the saved cursor."""

    offset: int
    """Where in the stream the next byte belongs."""

    @property
    def deadline(self) -> float | None:
        """The monotonic time at which to look for input again, and report any silence."""

    async def feed(self, data: bytes, written_at: float | None = None) -> None:
        """Take the next bytes and the Unix time of the latest write, and wait for the parser."""

    def skip_to(self, offset: int, *, replaced: bool) -> None:
        """End the input and go on at `offset`. If the file was `replaced`, its crashes are new."""


class Console(Protocol):
    """A source's handle on the daemon."""

    name: str
    """What people see in crashes, logs and health."""
    configured_name: str | None
    """The `name` in the settings of this source, or of the source that found it."""
    discovered: bool
    """Whether another source found it, so that it may leave without being missed."""
    skip_history: bool
    """Whether a stream with no bookmark starts at its end rather than at its start."""
    clock: Clock
    watcher: Watcher
    share: Share | None

    def identify(self, host: str, *, kernel: str | None = None) -> None:
        """Name the machine, for crashes whose text does not, and the release that it runs now."""

    def set_caution(self, text: str | None) -> None:
        """Say what would go unseen although the console is up. Its status shows that."""

    def set_state(self, state: State, reason: str | None = None) -> None:
        """Show a state in health and metrics. Only changes are logged."""

    def lost(self, reason: LostBytes | LostRecords, count: int = 1) -> None:
        """Count and log a loss."""

    async def live(self, *, bookmarked: bool = False, report_reboots: bool = False) -> LiveStream:
        """This console's live stream, the same one on every call.

        `bookmarked` says that the source will give bookmarks, and go on after the saved one.
        `report_reboots` is the default for this kind of source: whether an unannounced boot is a
        crash. It is not where guests are killed routinely, or shutdowns are never seen.
        """

    async def replayable(self, bookmark_at: Callable[[int], str]) -> ReplayableStream:
        """Open this console's replayable stream, once.

        `bookmark_at` gives a bookmark from which the stream can be read again at some offset. The
        offsets asked for trail what was fed, and go back only when the file is replaced.
        """

    async def saved_bookmarks(self, *, of_all: bool) -> list[tuple[str, int]]:
        """The bookmark of this or every console's replayable stream, with the offset it reached."""

    async def load_state(self) -> str | None:
        """The text last given to `save_state`, in this run or an earlier one."""

    def save_state(self, state: str) -> None:
        """Keep a short text of the source's own across restarts."""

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
