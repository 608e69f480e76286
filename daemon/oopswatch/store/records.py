"""The records that go into the store and come out of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

from oopswatch.kernel import Crash, Severity

BugState = Literal["open", "muted", "resolved"]
BUG_STATES: tuple[BugState, ...] = get_args(BugState)


@dataclass(frozen=True, slots=True)
class Cursor:
    """Where to take up a stream again."""

    generation: int = 0
    """Raised whenever offsets start again, so that a new crash at an old offset gets a new id."""
    offset: int = 0
    memory: str = ""
    """With `offset`, the parser's checkpoint."""
    position: str = ""
    """Whatever else the source needs to find its place, such as a file's fingerprint."""


class Mute(NamedTuple):
    """Where, and until when, a bug raises no alert."""

    labels: Mapping[str, str]
    """Those that a console must have. With none, it is everywhere."""
    until: str | None

    def covers(self, labels: Mapping[str, str]) -> bool:
        """Whether it holds for a console with these labels."""
        return self.labels.items() <= labels.items()


@dataclass(frozen=True, slots=True, kw_only=True)
class Bug:
    """All the crashes with one cause."""

    id: str
    title: str
    kind: str
    severity: Severity
    """The highest among its crashes."""
    keys: tuple[str, ...]
    state: BugState
    count: int
    first_seen: str
    last_seen: str
    consoles: int
    kernels: tuple[str, ...]
    """The releases it was seen on, the latest first."""
    panicked: bool
    url: str | None = None
    mutes: tuple[Mute, ...] = ()
    """Those in force."""

    def to_dict(self) -> dict[str, Any]:
        """The bug as a JSON object."""
        record = {name: getattr(self, name) for name in self.__dataclass_fields__}
        mutes = [mute._asdict() for mute in self.mutes]
        return record | {"keys": list(self.keys), "kernels": list(self.kernels), "mutes": mutes}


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
    """False when the store had nothing to learn from it."""
    returned: bool = False
    """True when the bug was once resolved, and had not been seen on this crash's build by then."""
    first_panic: bool = False
    """True when this is the first that the store hears of this crash's panic."""
    machine: str | None = None
    """Whose console it was read from, where that is known."""


class MatchFields(NamedTuple):
    """All that a rule can ask about a crash."""

    title: str
    kind: str
    severity: Severity
    panicked: bool
    labels: Mapping[str, str]

    @classmethod
    def of(cls, crash: Crash, bug: Bug) -> Self:
        """A crash's traits. One too damaged to teach the bug its title goes by the bug's."""
        named = crash if is_sound(crash) or crash.title in bug.keys else bug
        return cls(named.title, named.kind, named.severity, crash.panicked, crash.labels)


class RateLimit(NamedTuple):
    """How many alerts a target takes one by one, in how long."""

    alerts: int
    window_s: float


@dataclass(frozen=True, slots=True)
class Alert:
    """One message for the outbox."""

    target: str
    """The name of whoever is to get it. Never an address: those are secret."""
    event: str
    content: Mapping[str, Any]
    """JSON, fixed when the alert is raised, so that neither retries nor pruning change it."""
    pace: RateLimit | None = None
    """Beyond it, the alert is held for a digest."""


def is_sound(crash: Crash) -> bool:
    """Whether a report is whole and all its own, so that its title can be trusted."""
    return crash.complete and not crash.ambiguous
