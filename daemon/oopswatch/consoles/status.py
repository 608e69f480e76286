"""How a console is doing: the one record that the page, the commands, alerts and the fleet read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, get_args

from msgspec import Meta

State = Literal["down", "starting", "up", "gone", "ended"]
"""`down` is a failure. `gone` is not: a console that a source discovered has left again."""

STATES: tuple[State, ...] = get_args(State)
"""In the order in which consoles are listed, so that what needs attention comes first."""


Condition = Literal["down", "silent", "starting", "up", "gone", "ended"]
"""A state as it is shown to people, for whom a silent console is not simply up."""

CONDITIONS: tuple[Condition, ...] = get_args(Condition)

HOST_MARK = "#host="
"""Joins a source and one of the several hosts in its text, to make that host's source."""

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
UnixTime = Annotated[float, Meta(ge=0, lt=2**37)]
"""Up to the year 6325. The bounds are checked when a status is decoded."""

_NUMBER = re.compile(r"[0-9]+")


@dataclass(frozen=True, slots=True, kw_only=True)
class ConsoleStatus:
    """A source, or a console that a source found, at one moment."""

    name: str
    source: str
    """Its address, which also names its cursor and its spool."""
    labels: Mapping[str, str] = field(default_factory=dict)
    state: State
    silent: bool = False
    """Whether it is up, but has printed nothing for longer than `expect_output_every`."""
    behind: bool = False
    """Whether it has output that is not parsed and stored yet."""
    reason: str | None = None
    since: UnixTime
    """When it entered this state."""
    last_output: UnixTime | None = None
    bytes_read: Count = 0
    losses: Mapping[str, Count] = field(default_factory=dict)
    """Bytes or records lost, by reason."""
    machine: str | None = None
    """The machine that it belongs to, if the settings or the source say."""
    finder: bool = False
    """Whether it only finds consoles, as a glob or a listener does, and has no output itself."""
    kernel: str | None = None
    """The release that it runs, from its latest boot banner or report, or its `kernel` label."""

    @property
    def condition(self) -> Condition:
        """Its state, or `silent`."""
        return "silent" if self.silent else self.state

    @property
    def rank(self) -> tuple[str, str, str]:
        """Its sort key: by condition, then by name, with vm-2 before vm-10."""
        name = _NUMBER.sub(lambda number: number[0].zfill(20), self.name)
        return str(CONDITIONS.index(self.condition)), name, self.source


def matching(consoles: Iterable[ConsoleStatus], text: str) -> list[ConsoleStatus]:
    """The consoles whose name, source, kernel or `label=value` pairs hold each word, by rank."""
    words = text.casefold().split()

    def matches(console: ConsoleStatus) -> bool:
        labels = map("=".join, console.labels.items())
        haystack = " ".join([console.name, console.source, console.kernel or "", *labels])
        return all(word in haystack.casefold() for word in words)

    return sorted(filter(matches, consoles), key=lambda console: console.rank)


def named(consoles: Sequence[ConsoleStatus], name: str) -> ConsoleStatus | None:
    """The console with this source, else the first with this name."""
    by_source = (each for each in consoles if each.source == name)
    return next(by_source, None) or next((each for each in consoles if each.name == name), None)
