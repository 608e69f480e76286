"""How alike two stacks are, when a frame that many stacks have says little."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

from oopswatch.kernelmap import shipped_map

_DEPTH_WEIGHT = 0.85
"""Of each frame, compared with the one above it."""

_HALF_AT = 2.5
"""The bit length of the number of subsystems that use a file, at which its frames weigh half."""

_FOLDER_ALLOWANCE = 4
"""A folder has more users than any of its files."""


def likeness(one: Sequence[str], other: Sequence[str], rarity: Callable[[str], float]) -> float:
    """From 0 to 1: the cosine of two stacks' functions, each weighted by rarity and depth."""
    first, second = _weights(one, rarity), _weights(other, rarity)
    shared = sum(weight * second.get(name, 0) for name, weight in first.items())
    return shared and shared / (math.hypot(*first.values()) * math.hypot(*second.values()))


@lru_cache(maxsize=16384)
def rarity_in_kernel(function: str) -> float:
    """From 0 to 1. Code that many subsystems call into, as the path of write() is, is common."""
    users = shipped_map().users(function)
    return 1 / (1 + (max(users.file, users.folder - _FOLDER_ALLOWANCE) / _HALF_AT) ** 2)


def _weights(stack: Sequence[str], rarity: Callable[[str], float]) -> dict[str, float]:
    names = enumerate(dict.fromkeys(stack))
    return {name: rarity(name) * _DEPTH_WEIGHT**depth for depth, name in names}
