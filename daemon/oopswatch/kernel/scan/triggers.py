"""The search for the literals that make a line worth a closer look."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from math import ceil

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from oopswatch.kernel.scan.user_regex import UserRegex

_MAX_PER_SEARCH = 32
"""Literals in one search. The library's SIMD prefilter, which is ten times as fast as its
automaton, takes 64 at most, but above 32 it scans at half the speed and with more false hits."""

_PREFILTER_BYTES = 4
"""The prefilter compares as many bytes as the shortest literal has, up to this."""

_DEBUG = b"DEBUG:"
"""A decoy for the `BUG:` in it."""

_SAMPLE_BYTES = 1024

_AFTER_COLON = (b"\x1b", b" \x1b", b" ^[", b"\xc2\xa0", b"\n", b" \n", b"\r", b" \r")
"""dmesg puts a colour code after a message's first colon, and mail may fold the line there."""

_LOGCAT_TAG_WIDTH = 8
"""Android's logcat makes a padded tag of a message's first word."""

# The journal's JSON spells a message with odd bytes in numbers, which hide the other triggers.
_JOURNAL_BYTES = (b'MESSAGE":[', b'MESSAGE" : [')

_Search = tuple[Callable[[bytes], list[tuple[int, int, int]]], int]
"""A function that lists its matches, and how many of its first literals are decoys."""


class Triggers:
    """A set of literals. The search is fastest if each starts with three uncommon bytes."""

    def __init__(
        self,
        literals: Iterable[str],
        decoys: Iterable[str] = (),
        regexes: Sequence[UserRegex] = (),
        users: Iterable[str] = (),
    ) -> None:
        """A trigger that starts inside a decoy is not found, unless it is one of the `users`.

        `regexes` are a user's patterns that have no literals.
        """
        spellings = sorted({each for text in literals for each in _spellings(text.encode())})
        spellings += _JOURNAL_BYTES
        self._exact: list[Callable[[bytes], list[int]]] = [regex.find for regex in regexes]
        if own := sorted({each for text in users for each in _spellings(text.encode())}):
            search = BytesAhoCorasick(
                own, matchkind=MatchKind.LeftmostFirst
            ).find_matches_as_indexes
            self._exact.append(lambda data: [start for _, start, _ in search(data)])
        self._decoys = [_DEBUG, *(each.encode() for each in decoys)]
        self._spellings = _without_extensions(spellings, self._decoys)

    def find(self, data: bytes) -> list[int]:
        """Where each trigger starts, in no particular order."""
        # A decoy on every line costs more than one pass that takes them all out.
        masked = data.replace(_DEBUG, _DEBUG.lower()) if _DEBUG in data[:_SAMPLE_BYTES] else data
        places = []
        for search, decoy_count in self._block_searches:
            if matches := search(masked):
                places += [start for which, start, _ in matches if which >= decoy_count]
        for find in self._exact:
            places += find(data)
        return places

    def are_in(self, line: str) -> bool:
        """Whether one line holds any."""
        (search, decoy_count), data = self._line_search, line.encode()
        for which, _, _ in search(data):
            if which >= decoy_count:
                return True
        return bool(self._exact) and any(find(data) for find in self._exact)

    @cached_property
    def _block_searches(self) -> list[_Search]:
        return [self._search_for(group) for group in _groups(self._spellings)]

    @cached_property
    def _line_search(self) -> _Search:
        """In a short text, one slow search costs less than several fast ones."""
        return self._search_for(self._spellings)

    def _search_for(self, literals: list[bytes]) -> _Search:
        decoys = [decoy for decoy in self._decoys if any(each in decoy for each in literals)]
        # Only a leftmost match kind enables the prefilter.
        automaton = BytesAhoCorasick([*decoys, *literals], matchkind=MatchKind.LeftmostFirst)
        return automaton.find_matches_as_indexes, len(decoys)


def _without_extensions(literals: list[bytes], decoys: list[bytes]) -> list[bytes]:
    """Sorted literals, less those that start with another one, which is found anyway."""
    kept: list[bytes] = []
    for each in literals:
        if not (kept and each.startswith(kept[-1])) or any(kept[-1] in decoy for decoy in decoys):
            kept.append(each)
    return kept


def _groups(literals: list[bytes]) -> list[list[bytes]]:
    """The literals in as few searches as is fast. A short one would slow down all the others."""
    short = [each for each in literals if len(each) < _PREFILTER_BYTES]
    long = [each for each in literals if len(each) >= _PREFILTER_BYTES]
    groups = []
    for part in (short, long) if len(literals) > _MAX_PER_SEARCH else (literals,):
        size = ceil(len(part) / ceil(len(part) / _MAX_PER_SEARCH)) if part else 1
        groups += [part[start : start + size] for start in range(0, len(part), size)]
    return groups


def _spellings(literal: bytes) -> Iterator[bytes]:
    yield literal
    head, colon, rest = literal.partition(b":")
    if colon and head.isalpha() and head[:1].isupper():
        yield head.ljust(_LOGCAT_TAG_WIDTH) + colon + rest
    if rest and head.isalpha():
        yield from (head + colon + each for each in _AFTER_COLON)
