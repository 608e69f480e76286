"""The readings of a tangle, and where the best one could as well be wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from math import inf
from types import MappingProxyType
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from oopswatch.kernel.linux import functions
from oopswatch.kernel.untangle.dump import Dump, Origin

Trail = tuple["Trail", int, Dump] | None
"""A linked list of choices, the latest first: the choices before, a token's index, its owner."""


class Rival(Struct, frozen=True):
    """A path that the search dropped in favour of another, with both as they were then."""

    lag: float
    """How much more the loser cost."""
    winner: "Path"
    """Its own `rival` is the one that was dropped before this."""
    loser: "Path"


class Path(Struct, frozen=True):
    """One reading of a tangle so far."""

    cost: float
    key: int
    """Equal for paths that will go on alike, so that only the cheapest need be followed."""
    dumps: tuple[Dump, ...]
    closed: tuple[Dump, ...]
    trail: Trail
    rival: Rival | None

    def beating(self, loser: "Path") -> "Path":
        """This path, with the other as its latest rival."""
        return replace(self, rival=Rival(loser.cost - self.cost, self, loser))

    def owners(self) -> dict[int, Dump]:
        """The owner of each token that has one."""
        owners, trail = {}, self.trail
        while trail:
            trail, index, dump = trail
            owners[index] = dump
        return owners


class Dispute(NamedTuple):
    """How close rivals read one dump's stack."""

    lag: float
    """That of the closest rival that gives the dump another stack."""
    functions: frozenset[str]
    """The functions of the stack that a close rival takes from it."""


UNDISPUTED = Dispute(inf, frozenset())
UNSEARCHED = Dispute(0.0, frozenset())


class Reading(NamedTuple):
    """Who printed what."""

    owners: Sequence[Dump | None]
    """For each token, its dump as it was after taking it."""
    doubts: Mapping[Origin, Dispute] = MappingProxyType({})


def find_doubts(best: Path, crowded_out: Iterable[Rival], margin: float) -> dict[Origin, Dispute]:
    """The dumps whose stack is another in a reading that costs less than `margin` more."""
    doubts: dict[Origin, Dispute] = {}
    unfollowed = ((rival.lag, rival) for rival in crowded_out)
    for lag, rival in chain(_close_rivals(best, margin), unfollowed):
        for origin, lost in _differences(rival.winner, rival.loser):
            before = doubts.get(origin, UNDISPUTED)
            doubts[origin] = Dispute(min(before.lag, lag), before.functions | lost)
    return doubts


def _close_rivals(best: Path, margin: float) -> Iterator[tuple[float, Rival]]:
    """The path's rivals, and theirs in turn, each with how far it is behind the path."""
    visited: dict[int, float] = {}
    pending = [(0.0, best.rival)]
    while pending:
        behind, rival = pending.pop()
        if rival and behind < visited.get(id(rival), margin):
            visited[id(rival)] = behind
            if (lag := behind + rival.lag) < margin:
                yield lag, rival
                pending.append((lag, rival.loser.rival))
            pending.append((behind, rival.winner.rival))


def _differences(ours: Path, theirs: Path) -> Iterator[tuple[Origin, frozenset[str]]]:
    """Each dump whose stack the other path lacks, and the functions that it would lose."""
    stacks = {dump.origin: dump.stack for dump in (*theirs.dumps, *theirs.closed)}
    dumps = (*ours.dumps, *ours.closed)
    for dump in dumps:
        if stacks.get(dump.origin, dump.stack) != dump.stack:
            twins = [each.origin for each in dumps if _are_twins(each, dump)]
            others = [stacks[origin] for origin in twins if origin in stacks]
            if dump.stack not in others:
                lost = [frozenset(Counter(dump.stack) - Counter(other)) for other in others]
                yield dump.origin, min(lost, key=len)


def could_swap_tasks(one: Dump, other: Dump) -> bool:
    """Whether two overlapping dumps are so alike that either task could have either stack."""
    overlap = one.origin.start < other.last and other.origin.start < one.last
    differ = one.stack and other.stack and one.stack != other.stack and one.pid != other.pid
    return bool(overlap and differ) and not one.caller and _are_twins(one, other)


def _are_twins(one: Dump, other: Dump) -> bool:
    """Whether it would change no title if two dumps swapped their stacks."""
    if one is other or one.origin.header is not other.origin.header:
        return one is other
    if not (one.stack and other.stack):
        return one.origin.token.text == other.origin.token.text
    function = one.origin.function or one.stack[0]
    is_same = function == (other.origin.function or other.stack[0])
    return is_same and not functions.is_machinery(function)
