"""The records that go into the store and come out of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from msgspec import Struct, to_builtins

from oopswatch.kernel import Boot, Crash, Severity

COMMIT_CHARS = 12

BugState = Literal["open", "muted", "resolved"]
BUG_STATES: tuple[BugState, ...] = get_args(BugState)


class Cursor(NamedTuple):
    """Where to resume reading a stream."""

    generation: int = 0
    """Raised whenever offsets start again, so that a new crash at an old offset gets a new id."""
    offset: int = 0
    memory: str = ""
    """With `offset`, the parser's checkpoint."""
    bookmark: str | None = None
    """The source's own place, such as a journal's cursor or a file's fingerprint."""
    reached: int = 0
    """How far the stream had been parsed. `offset` trails this."""
    boot_id: str | None = None
    written_at: float | None = None
    """With `boot_id`, where the input is from, if the source knows."""
    panicked_at: int | None = None
    silent_at: int | None = None
    """Where the last panic was, and the last silence that was noticed."""
    spooled_to: int = 0
    """Where the spool ended at the time of the bookmark."""


class SourceState(NamedTuple):
    """What is kept about a source, apart from the places in its streams."""

    text: str | None = None
    """Whatever the source asked to have kept. Saving None leaves it as it is."""
    has_started: bool = False
    """Whether it has ever run. Saving False leaves it as it is."""


class Batch(NamedTuple):
    """What was read from one stream. It is stored whole, or not at all."""

    stream: str
    events: Sequence[Crash | Boot] = ()
    """A console's boots are in order, and each comes before its crashes."""
    cursor: Cursor | None = None
    """Without one, the rows of its crashes are never pruned, so none can ever count again."""
    machine: str | None = None
    """The name that the console's settings or source give to its machine."""
    edge: str | None = None
    """On a hub, the name of the edge that sent it."""
    packed: bytes | None = None
    """Its one crash as `reports` would pack it, if it came that way. That needs no excerpt."""
    read_by: str | None = None
    """The id of the parser that read its crashes, if that is known."""
    is_imported: bool = False
    """True for an old log, which brings no resolved bug back."""
    source_state: SourceState | None = None
    """To be saved for the source whose address is `stream`."""


class MuteTerms(Struct, frozen=True):
    """Where, and until when, a bug raises no alert."""

    labels: Mapping[str, str]
    """Those that a console must have. With none, it is everywhere."""
    until: str | None

    def covers(self, labels: Mapping[str, str]) -> bool:
        """Whether it holds for a console with these labels."""
        return self.labels.items() <= labels.items()

    def __str__(self) -> str:
        labels = " ".join(map("=".join, self.labels.items()))
        where = f"on {labels}" if labels else "everywhere"
        return f"{where} until {self.until}" if self.until else f"{where} for good"


@dataclass(frozen=True, slots=True, kw_only=True)
class Bug:
    """All the crashes with one cause."""

    id: str
    title: str
    """The one that a person gave it, else the parser's."""
    kind: str
    severity: Severity
    """The highest among its crashes."""
    keys: tuple[str, ...]
    """The parser's title comes first."""
    state: BugState
    """A bug that is both resolved and muted is `resolved`."""
    count: int
    first_seen: str
    last_seen: str
    consoles: int
    kernels: tuple[str, ...]
    """The releases it was seen on, the latest first."""
    panicked: bool
    url: str | None = None
    mutes: tuple[MuteTerms, ...] = ()
    """Those in force."""
    machines: int = 0
    file: str | None = None
    subsystem: str | None = None
    hardware_fault: bool = False
    note: str | None = None
    link: str | None = None
    fixed_in: str | None = None
    """A release, or the id of a commit."""
    fixed_releases: tuple[str, ...] = ()
    """The first fixed release of each series."""
    distinction: str | None = None
    """What tells it from the other bugs with its title, if there are any."""
    suspect: str | None = None
    """The function or module of its first suspect, unless the title names that."""

    @property
    def short_fixed_in(self) -> str | None:
        """`fixed_in` for people: a release, or a commit's first digits, as the kernel cites it."""
        is_commit = self.fixed_in and "." not in self.fixed_in
        return self.fixed_in and self.fixed_in[: COMMIT_CHARS if is_commit else None]

    @property
    def headline(self) -> str:
        """The title, with its distinction or else its suspect: `WARNING in f, from g`."""
        addition = self.distinction or (self.suspect and f"from {self.suspect}")
        return f"{self.title}, {addition}" if addition else self.title

    def to_dict(self) -> dict[str, Any]:
        """The bug as a JSON object."""
        record = {name: getattr(self, name) for name in self.__dataclass_fields__}
        mutes = [to_builtins(mute) for mute in self.mutes]
        lists = {name: list(record[name]) for name in ("keys", "kernels", "fixed_releases")}
        return record | lists | {"mutes": mutes}


@dataclass(frozen=True, slots=True, kw_only=True)
class CommitResult:
    """What storing one crash did."""

    crash: Crash
    bug: Bug
    """Its bug, with this crash counted."""
    before: Bug | None
    """The same bug just before; None if this crash started it."""
    counted: bool
    """False for a revision, a crash read again, or another console's copy of a known crash."""
    changed: bool = True
    """False when the store already held all that it says."""
    returned: bool = False
    """True when the bug was once resolved, and this crash's kernel should have had the fix."""
    first_panic: bool = False
    """True when the crash has panicked, and no earlier revision of it said so."""
    named: str | None = None
    """Its batch's `machine`, from which a hub works the identity out again."""


class KernelRun(NamedTuple):
    """A time during which a console's machine is known to have run one kernel release."""

    source: str
    """The console's name, as its crashes have it."""
    kernel: str
    started: float
    ended: float
    labels: Mapping[str, str] = {}
    machine: str | None = None
    host: str | None = None


def is_sound(crash: Crash) -> bool:
    """Whether a report is whole and all its own, so that its title can be trusted."""
    return crash.complete and not crash.ambiguous
