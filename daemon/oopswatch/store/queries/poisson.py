"""What counts of independent crashes can show."""

import math
from statistics import NormalDist
from typing import Literal

Verdict = Literal["worse", "better", "no clear difference", "unknown"]

_Z = NormalDist().inv_cdf(0.975)
"""For 95% confidence."""

_Z_BETTER = NormalDist().inv_cdf(0.995)
"""For 99%: to ship the worse kernel does more harm than to look at it again."""


def interval(count: int) -> tuple[float, float]:
    """The 95% confidence interval of a count, by Byar's approximation."""

    def bound(events: int, z: float) -> float:
        return events * (1 - 1 / (9 * events) + z / (3 * math.sqrt(events))) ** 3

    return bound(count, -_Z) if count else 0.0, bound(count + 1, _Z)


def verdict(old: int, new: int, old_exposure: float, new_exposure: float) -> Verdict:
    """Whether the new kernel has more or fewer than its share of the crashes, beyond chance."""
    share = new_exposure / (old_exposure + new_exposure)
    excess = new - (old + new) * share
    spread = math.sqrt((old + new) * share * (1 - share))
    # The score test of a binomial share; the half is the correction for continuity.
    if abs(excess) - 0.5 <= (_Z if excess > 0 else _Z_BETTER) * spread:
        return "no clear difference"
    return "worse" if excess > 0 else "better"
