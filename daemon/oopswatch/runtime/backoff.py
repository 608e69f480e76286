"""Exponential back-off, for everything that is retried."""

import random

_MAX_DOUBLINGS = 32  # Far past any cap; it keeps the power from overflowing a float.


def backoff_s(failures: int, first_s: float, longest_s: float) -> float:
    """The wait after this many failures in a row, counted from 1.

    It doubles from `first_s` up to `longest_s`. Jitter takes up to half off, so that many
    consoles or daemons that failed together do not retry together.
    """
    ceiling_s = min(first_s * 2.0 ** min(failures - 1, _MAX_DOUBLINGS), longest_s)
    return random.uniform(ceiling_s / 2, ceiling_s)
