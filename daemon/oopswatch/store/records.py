"""The records that go into the store and come out of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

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

    def to_dict(self) -> dict[str, Any]:
        """The bug as a JSON object."""
        record = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return record | {"keys": list(self.keys), "kernels": list(self.kernels)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Sighting:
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


@dataclass(frozen=True, slots=True)
class Alert:
    """One message for the outbox."""

    target: str
    """The name of whoever is to get it. Never an address: those are secret."""
    event: str
    content: Mapping[str, Any]
    """JSON, fixed when the alert is raised, so that neither retries nor pruning change it."""


Decide = Callable[[Sighting], Sequence[Alert]]
"""Which alerts a sighting raises. It runs inside the transaction, so it must be pure and quick."""
