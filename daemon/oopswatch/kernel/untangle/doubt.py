"""The readings of a tangle, and where the best one could as well be wrong."""

from collections.abc import Sequence
from typing import NamedTuple

from oopswatch.kernel.untangle.dump import Dump, Origin

DOUBT_MARGIN = 2.4
"""A reading this close to the best could as well be the true one."""

_FEW_FUNCTIONS = 18


class Reading(NamedTuple):
    """Who printed what."""

    owners: Sequence[Dump | None]
    """For each token, its dump as it was after taking it."""
    doubtful: frozenset[int] = frozenset()
    """The indexes of the tokens that a close rival gives to another dump."""
    in_doubt: frozenset[Origin] = frozenset()
    """The dumps whose stack a close rival reads differently."""


Trail = tuple["Trail", int, Dump] | None
"""A linked list of choices, the latest first: the choices before, a token's index, its owner."""


class Path(NamedTuple):
    """One reading of a tangle so far."""

    cost: float
    key: int
    """Equal for paths that give the crashes the same stacks so far, and will go on much alike."""
    dumps: tuple[Dump, ...]
    closed: tuple[Dump, ...]
    trail: Trail

    def stacks(self) -> dict[Origin, tuple[str, ...]]:
        """The stack of each dump."""
        return {dump.origin: dump.stack for dump in (*self.dumps, *self.closed)}

    def owners(self) -> dict[int, Dump]:
        """The owner of each token that has one."""
        owners, trail = {}, self.trail
        while trail:
            trail, index, dump = trail
            owners[index] = dump
        return owners


def find_doubts(best: Path, rivals: Sequence[Path]) -> tuple[set[int], set[Origin]]:
    """The tokens and the dumps on which the best path and its close rivals disagree."""
    stacks, owners = best.stacks(), best.owners()
    # Each guess about who calls whom can be wrong, so more functions need a clearer lead.
    functions = {name for stack in stacks.values() for name in stack}
    margin = DOUBT_MARGIN * max(1.0, len(functions) / _FEW_FUNCTIONS)
    doubtful: set[int] = set()
    in_doubt: set[Origin] = set()
    for rival in rivals:
        if rival.cost - best.cost >= margin:
            continue
        differing = {
            origin for origin, stack in rival.stacks().items() if stacks.get(origin, stack) != stack
        }
        in_doubt |= differing
        theirs = rival.owners() if differing else owners
        doubtful.update(
            index
            for index, ours in owners.items()
            if ours.origin in differing
            and (index not in theirs or theirs[index].origin is not ours.origin)
        )
    return doubtful, in_doubt
