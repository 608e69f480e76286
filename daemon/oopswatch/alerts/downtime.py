"""Which sources are down, and for how long. It is timed by a clock that nobody can set."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from oopswatch.store.consoles.snapshot import Status
from oopswatch.store.db.codec import storable

RECOVERED_S = 5.0
"""A source must be back this long, for one that connects and is dropped at once is still down."""

FORGOTTEN_S = 600.0
"""A source that is not listed for this long was removed, and is not just waiting to be found."""


class Outage(NamedTuple):
    """A source that is down."""

    console: Status
    since: float
    """When it first went down, in Unix seconds."""


class Changes(NamedTuple):
    """What is to be announced, and which announced sources may be again."""

    overdue: list[Outage]
    ended: set[str]


@dataclass(slots=True)
class _Spell:
    since: float
    noticed_at: float
    failing_at: float
    """When it was last seen not to work."""


def key_of(console: Status) -> str:
    """A console's source, as the store can keep it."""
    return console.source if console.source.isascii() else storable(console.source)


class Downtime:
    """Follows sources from one look to the next. Those that are well cost next to nothing."""

    def __init__(self) -> None:
        self._spells: dict[str, _Spell] = {}

    def look(
        self, consoles: Iterable[Status], announced: Collection[str], grace_s: float, now: float
    ) -> Changes:
        """Take in how the consoles are at `now`, in monotonic seconds."""
        spells = self._spells
        for source in announced:  # After a restart, only the store knows of these.
            spells.setdefault(source, _Spell(0, now, now))
        listed = {key_of(c): c for c in consoles if c.state == "down" or key_of(c) in spells}
        changes = Changes([], set())
        for source, console in listed.items():
            spell = spells.setdefault(source, _Spell(console.since, now, now))
            if console.state in ("down", "starting"):
                spell.failing_at = now
            is_overdue = console.state == "down" and now - spell.noticed_at >= grace_s
            if is_overdue and source not in announced:
                changes.overdue.append(Outage(console, spell.since))
        for source, spell in list(spells.items()):
            if now - spell.failing_at >= (RECOVERED_S if source in listed else FORGOTTEN_S):
                del spells[source]
                if source in announced:
                    changes.ended.add(source)
        return changes
