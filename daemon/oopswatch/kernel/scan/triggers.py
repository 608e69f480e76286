"""The search for the literals that make a line worth a closer look."""

from collections.abc import Iterable, Iterator, Sequence

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from oopswatch.kernel.scan.user_regex import UserRegex

_MAX_PER_SEARCH = 64
"""With more literals the library drops its SIMD prefilter, which is ten times as fast."""

_DEBUG = "DEBUG:"
"""A decoy for the `BUG:` in it."""

_AFTER_COLON = (b"\x1b", b" \x1b", b" ^[", b"\xc2\xa0", b"\n", b" \n", b"\r", b" \r")
"""dmesg puts a colour code after a message's first colon, and mail may fold the line there."""

_LOGCAT_TAG_WIDTH = 8
"""Android's logcat makes a padded tag of a message's first word."""

# The journal's JSON spells a message with odd bytes in numbers, which hide the other triggers.
_JOURNAL_BYTES = (b'MESSAGE":[', b'MESSAGE" : [')


class Triggers:
    """A set of literals. The search is fastest if each starts with three uncommon bytes."""

    def __init__(
        self, literals: Iterable[str], decoys: Iterable[str] = (), regexes: Sequence[UserRegex] = ()
    ) -> None:
        """A trigger that starts inside a decoy is not found. `regexes` have no literals."""
        spellings = sorted({each for text in literals for each in _spellings(text.encode())})
        spellings += _JOURNAL_BYTES
        ignored = [each.encode() for each in (_DEBUG, *decoys)]
        size = _MAX_PER_SEARCH - len(ignored)
        self._decoy_count = len(ignored)
        self._regexes = regexes
        # Only a leftmost match kind enables the prefilter.
        self._searches = [
            BytesAhoCorasick(
                [*ignored, *spellings[start : start + size]], matchkind=MatchKind.LeftmostFirst
            ).find_matches_as_indexes
            for start in range(0, len(spellings), size)
        ]

    def find(self, data: bytes) -> list[int]:
        """Where each trigger starts, in no particular order."""
        places = []
        for search in self._searches:
            if matches := search(data):
                places += [start for which, start, _ in matches if which >= self._decoy_count]
        for regex in self._regexes:
            places += regex.find(data)
        return places

    def are_in(self, text: str) -> bool:
        """Whether the text holds any."""
        return bool(self.find(text.encode()))


def _spellings(literal: bytes) -> Iterator[bytes]:
    yield literal
    head, colon, rest = literal.partition(b":")
    if colon and head.isalpha() and head[:1].isupper():
        yield head.ljust(_LOGCAT_TAG_WIDTH) + colon + rest
    if rest and head.isalpha():
        yield from (head + colon + each for each in _AFTER_COLON)
