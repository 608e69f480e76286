"""Telling apart the causes of crashes that share a title or an alias.

Each test compares two signatures, and says True if they agree, False if they differ, and None if
it cannot tell.
"""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import partial

from oopswatch.grouping.damaged import is_same_code
from oopswatch.grouping.index import Index, Variant
from oopswatch.grouping.signature import Signature

_SAME_WORDS = 0.75
"""The share of their words that two messages of one WARN have in common."""

_SAME_WORDS_ON_ONE_LINE = 0.5
"""Less will do if the line is the same: its message may name a device or a task."""


def is_repeat(crash: Signature, known: Signature) -> bool:
    """Whether two crashes have one title, and are the same in all that tells causes apart."""
    return crash.title == known.title and (known.is_bare or crash.cause == known.cause)


def rule_out(index: Index, crash: Signature, variants: Sequence[Variant]) -> bool:
    """Whether a crash has another cause than a bug: by some test it differs, and never agrees."""
    if crash.is_bare or any(variant.signature.is_bare for variant in variants):
        return False
    known = [variant.signature for variant in variants]
    tests = (_same_module, _same_message, _same_code)
    verdicts = [set(map(partial(test, crash), known)) for test in tests]
    verdicts.append({_same_line(index, crash, variant) for variant in variants})
    return any(False in each and True not in each for each in verdicts)


def distinctions(namesakes: Sequence[Signature]) -> list[str | None]:
    """For each of the bugs with one title, a few words that tell it from the others."""
    told: list[list[str]] = [[] for _ in namesakes]
    for wording in _WORDINGS:
        words = list(map(wording, namesakes))
        alike: dict[tuple[str, ...], list[int]] = {}
        for number, so_far in enumerate(told):
            alike.setdefault(tuple(so_far), []).append(number)
        for group in alike.values():
            if len({words[number] for number in group}) > 1:
                for number in group:
                    told[number].append(words[number] or "")
    return [", ".join(filter(None, parts)) or None for parts in told]


def _same_module(crash: Signature, known: Signature) -> bool | None:
    """Two modules can each have a function of one name."""
    if crash.module and known.module and crash.function == known.function:
        return crash.module == known.module or ((crash.is_damaged or known.is_damaged) and None)
    return None


def _same_message(crash: Signature, known: Signature) -> bool | None:
    if not (crash.words and known.words) or crash.ambiguous or known.ambiguous:
        return None
    enough = _SAME_WORDS_ON_ONE_LINE if crash.source_line == known.source_line else _SAME_WORDS
    return SequenceMatcher(None, crash.words, known.words).ratio() >= enough


def _same_code(crash: Signature, known: Signature) -> bool | None:
    """Without symbols, the instructions at the fault are all that says where it was."""
    if crash.code and known.code and not (crash.function or known.function):
        return is_same_code(crash.code, known.code)
    return None


def _same_line(index: Index, crash: Signature, variant: Variant) -> bool | None:
    """Lines move between builds, so only within one build are two lines two checks."""
    known = variant.signature
    if not (crash.asserts_at and known.asserts_at):
        return None
    if crash.asserts_at == known.asserts_at:
        return True
    if crash.is_damaged or known.is_damaged:
        return None
    is_one_build = crash.build.is_same(known.build) or index.has_crashed_on(variant.id, crash.build)
    return False if is_one_build else None


_WORDINGS: tuple[Callable[[Signature], str | None], ...] = (
    lambda each: each.module and f"in module {each.module}",
    lambda each: each.asserts_at and f"at {each.asserts_at}",
)
