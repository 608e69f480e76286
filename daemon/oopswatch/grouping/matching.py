"""Finding the known bug that a crash belongs to."""

from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from oopswatch.grouping import causes, garbled
from oopswatch.grouping.index import Index, Variant
from oopswatch.grouping.signature import Signature

MAX_VARIANTS = 256
"""Per bug. Only damaged reports bring so many; further ones count under the closest."""

MAX_NAMESAKES = 256
"""Bugs that share a key. Each crash is compared with all, so a further one joins the closest."""


class Match(NamedTuple):
    """A known bug that a crash belongs to."""

    variant: Variant
    """The closest of the bug's."""
    is_repeat: bool
    """Whether the crash has that variant's very title and cause."""
    may_teach: bool
    """Whether the bug may take its keys and cause. Doubtful ones would hide other bugs."""


def find(index: Index, crash: Signature, was_in: int | None = None) -> Match | None:
    """The closest bug that shares a key and a cause with a crash, else one that it repeats.

    Among variants that fit equally, a crash stays in the one that it `was_in`.
    """
    by_bug: defaultdict[int, list[Variant]] = defaultdict(list)
    for variant in index.with_keys(crash.keys):
        by_bug[variant.bug].append(variant)
    known = [variant for variants in by_bug.values() for variant in variants]
    if repeats := [each for each in known if causes.is_repeat(crash, each.signature)]:
        return Match(_closest(crash, repeats, was_in), is_repeat=True, may_teach=crash.is_sound)
    fitting = [
        variant
        for variants in by_bug.values()
        if not causes.rule_out(index, crash, variants)
        for variant in variants
    ]
    if fitting:
        closest = _closest(crash, fitting, was_in)
        # One that is only cut off is sure of what it has, and under a known title brings no key.
        is_sure = closest.signature.title == crash.title and not crash.is_doubtful
        return Match(closest, is_repeat=False, may_teach=crash.is_sound or is_sure)
    if len(by_bug) >= MAX_NAMESAKES:
        return Match(_closest(crash, known, was_in), is_repeat=False, may_teach=False)
    original = garbled.original_of(index, crash, ruled_out=by_bug.keys())
    return original and Match(original, is_repeat=False, may_teach=False)


def _closest(crash: Signature, variants: Sequence[Variant], was_in: int | None) -> Variant:
    """One with the crash's title if there is one; then the most similar stack; then the oldest."""

    def closeness(variant: Variant) -> tuple[bool, bool, float, int]:
        known = variant.signature
        similarity = SequenceMatcher(None, crash.stack, known.stack).ratio()
        return known.title == crash.title, variant.id == was_in, similarity, -variant.bug

    return max(variants, key=closeness) if variants[1:] else variants[0]
