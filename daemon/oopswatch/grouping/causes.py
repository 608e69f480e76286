"""Telling apart the causes of crashes that share a title or an alias.

Each test compares two signatures, and says True if they agree, False if they differ, and None if
it cannot tell.
"""

import textwrap
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import partial
from math import inf

from oopswatch.grouping.garbled import is_same_code
from oopswatch.grouping.index import Index, Variant
from oopswatch.grouping.signature import Owner, Signature

_QUOTED_CHARS = 70

_NEAR_CALLERS = 2
"""So far from a service, its caller is in every report of a bug. Further up, paths vary."""

_SAME_WORDS = 0.75
"""The share of their words that two messages of one WARN have in common."""

_SAME_WORDS_AROUND_NAMES = 0.5
"""Less will do on one line, or if many words match: the rest names a device or a function."""

_MANY_WORDS = 5


def is_repeat(crash: Signature, known: Signature) -> bool:
    """Whether two crashes have one title, and are the same in all that tells causes apart."""
    return crash.title == known.title and (known.is_bare or crash.cause == known.cause)


def rule_out(index: Index, crash: Signature, variants: Sequence[Variant]) -> bool:
    """Whether a crash has another cause than a bug: by some test it differs, and never agrees."""
    if crash.is_bare or any(variant.signature.is_bare for variant in variants):
        return False
    known = [variant.signature for variant in variants]
    tests = (_same_owner, _same_module, _same_message, _same_allocation, _same_code, _same_task)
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


def _same_owner(crash: Signature, known: Signature) -> bool | None:
    """One function can be misused by unrelated drivers or file systems."""
    if not (crash.owner and known.owner):
        return None
    shared = _is_in(crash.owner, known), _is_in(known.owner, crash)
    if all(shared):
        return True
    if crash.is_damaged or known.is_damaged:
        return None
    if not any(shared):
        return False
    one, other = (known, crash) if shared[0] else (crash, known)
    return False if _is_only_caller(one, other) else None


def _is_in(owner: Owner, crash: Signature) -> bool:
    other = crash.owner
    if other and other.function == owner.function and _equal(owner.module, other.module) is False:
        return owner.module in crash.places  # Two modules can each have a `cleanup`.
    return owner.function in crash.stack or not set(owner.places).isdisjoint(crash.places)


def _is_only_caller(one: Signature, other: Signature) -> bool:
    """Whether a driver all but calls the service in one, where the other shows shared code."""
    if not (one.owner and other.owner) or one.ambiguous or other.ambiguous:
        return False
    depth = _callers(one).index(one.owner.function) if one.owner.function in _callers(one) else inf
    is_seen = depth < min(_NEAR_CALLERS, len(_callers(other)))
    return is_seen and other.owner.is_service and not one.owner.is_service


def _callers(crash: Signature) -> list[str]:
    names = list(dict.fromkeys(call.function for call in crash.calls))
    return names[names.index(crash.function) + 1 :] if crash.function in names else names


def _same_module(crash: Signature, known: Signature) -> bool | None:
    """Two modules can each have a function of one name."""
    is_garbled = crash.is_damaged or known.is_damaged
    return (
        None
        if is_garbled or crash.function != known.function
        else _equal(crash.module, known.module)
    )


def _same_allocation(crash: Signature, known: Signature) -> bool | None:
    is_doubtful = crash.is_doubtful or known.is_doubtful
    return None if is_doubtful else _equal(crash.allocated_in, known.allocated_in)


def _same_task(crash: Signature, known: Signature) -> bool | None:
    return _equal(crash.task, known.task)


def _equal(one: str | None, other: str | None) -> bool | None:
    return one == other if one and other else None


def _same_message(crash: Signature, known: Signature) -> bool | None:
    if not (crash.words and known.words) or crash.ambiguous or known.ambiguous:
        return None
    matcher = SequenceMatcher(None, crash.words, known.words)
    is_long = sum(block.size for block in matcher.get_matching_blocks()) >= _MANY_WORDS
    is_likely = is_long or crash.asserts_at == known.asserts_at
    return matcher.ratio() >= (_SAME_WORDS_AROUND_NAMES if is_likely else _SAME_WORDS)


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
    if crash.build.is_same(known.build):
        # Developers give many builds one name. The function's size shows that it has changed.
        return None if crash.size and known.size and crash.size != known.size else False
    return False if index.has_crashed_on(variant.id, crash.build) else None


def _from(crash: Signature) -> str | None:
    is_other = crash.owner and crash.owner.function != crash.function
    return f"from {crash.owner.function}" if crash.owner and is_other else None


def _saying(crash: Signature) -> str | None:
    return (
        crash.message and f'"{textwrap.shorten(crash.message, _QUOTED_CHARS, placeholder=" ...")}"'
    )


_WORDINGS: tuple[Callable[[Signature], str | None], ...] = (
    _from,
    lambda each: each.owner and each.owner.module and f"in module {each.owner.module}",
    lambda each: each.module and f"in module {each.module}",
    _saying,
    lambda each: each.asserts_at and f"at {each.asserts_at}",
    lambda each: each.allocated_in and f"allocated in {each.allocated_in}",
    lambda each: each.task and f"in task {each.task}",
    lambda each: (
        None if each.function or not each.code else f"at code {_faulting_bytes(each.code)}"
    ),
    lambda each: f"called by {callers[0]}" if (callers := _callers(each)) else None,
)


def _faulting_bytes(code: str) -> str:
    """The few around the one that the kernel marks."""
    words = code.split()
    at = next((at for at, word in enumerate(words) if word[0] in "<("), len(words) - 1)
    return " ".join(words[max(at - 1, 0) : at + 3])
