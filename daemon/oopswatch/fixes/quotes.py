"""The crashes that a commit message quotes, and how like a given crash each is."""

from collections.abc import Callable, Iterable
from typing import Self

from msgspec import Struct

from oopswatch.grouping.likeness import likeness
from oopswatch.kernel import Crash, Frame, frames_in, is_machinery, name_of, parse

MAX_QUOTES = 4
"""Of one message. Further ones are nearly always consequences of the first."""

MIN_LIKENESS = 0.25
"""Below this, two stacks share little but the way into the kernel."""

LIKELY = 0.75
"""From here on, two stacks that start in one function are taken for one bug's."""

_SIGNS = ("+0x", "Call Trace", "Call trace", "[inline]", "BUG: ", "WARNING: ", "Kernel panic")
_MAX_FUNCTIONS = 48


class Quote(Struct, frozen=True, array_like=True):
    """What identifies a crash once a developer has trimmed it."""

    keys: tuple[str, ...]
    """Its title and the title's aliases. There are none if only the stack is quoted."""
    functions: tuple[str, ...]
    """The blamed function, its callers, and then the functions of further stacks."""
    suspect: str | None = None
    """The first suspect's function."""

    @classmethod
    def of(cls, crash: Crash) -> Self:
        """A whole crash as a quote."""
        frames = (*crash.frames, *(frame for trace in crash.traces for frame in trace.frames))
        suspect = crash.suspects[0].function if crash.suspects else None
        return cls(crash.keys, _functions(frames, crash.function), suspect)

    def compare(self, other: "Quote", rarity: Callable[[str], float]) -> tuple[bool, float]:
        """Whether the two are likely to be one bug, and how alike their stacks are, from 0 to 1."""
        alike = likeness(self.functions, other.functions, rarity)
        shares_a_key = not set(self.keys).isdisjoint(other.keys)
        has_same_top = self.functions[:1] == other.functions[:1]
        may_be_same = shares_a_key or (has_same_top and not other.keys)
        shares_a_suspect = (
            self.suspect in (None, *other.functions) or other.suspect in self.functions
        )
        return may_be_same and shares_a_suspect and alike >= LIKELY, alike


def quotes_in(message: str) -> list[Quote]:
    """The reports in a message, or else whatever frames it holds."""
    if not any(sign in message for sign in _SIGNS):
        return []
    quotes = [each for each in map(Quote.of, parse(message)) if each.functions]
    if not quotes and (functions := _functions(frames_in(message))):
        return [Quote((), functions)]
    return quotes[:MAX_QUOTES]


def _functions(frames: Iterable[Frame], blamed: str | None = None) -> tuple[str, ...]:
    names = (name_of(frame.function) for frame in frames if frame.reliable)
    own = (name for name in names if not is_machinery(name))
    return tuple(filter(None, dict.fromkeys((blamed, *own))))[:_MAX_FUNCTIONS]
