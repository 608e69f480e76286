"""How alike two stacks are, when a frame that many stacks have says little."""

import math
from collections.abc import Callable, Sequence

_DEPTH_WEIGHT = 0.85
"""Of each frame, compared with the one above it."""


def likeness(one: Sequence[str], other: Sequence[str], rarity: Callable[[str], float]) -> float:
    """From 0 to 1: the cosine of two stacks' functions, each weighted by rarity and depth."""
    first, second = _weights(one, rarity), _weights(other, rarity)
    shared = sum(weight * second.get(name, 0) for name, weight in first.items())
    return shared and shared / (math.hypot(*first.values()) * math.hypot(*second.values()))


def _weights(stack: Sequence[str], rarity: Callable[[str], float]) -> dict[str, float]:
    names = enumerate(dict.fromkeys(stack))
    return {name: rarity(name) * _DEPTH_WEIGHT**depth for depth, name in names}
