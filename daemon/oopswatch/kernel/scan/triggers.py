"""The search for the literals that make a line worth a closer look."""

from collections.abc import Iterable, Iterator

from ahocorasick_rs import BytesAhoCorasick, MatchKind

_MAX_PER_SEARCH = 64
"""With more literals the library drops its SIMD prefilter, which is ten times as fast."""

_DECOY = b"DEBUG:"
"""Matched only so that the `BUG:` in it is not."""

_AFTER_COLON = (b"\x1b", b" \x1b", b" ^[", b"\xc2\xa0", b"\n", b" \n", b"\r", b" \r")
"""dmesg puts a colour code after a message's first colon, and mail may fold the line there."""

_LOGCAT_TAG_WIDTH = 8
"""Android's logcat makes a padded tag of a message's first word."""

# The journal's JSON spells a message with odd bytes in numbers, which hide the other triggers.
_JOURNAL_BYTES = (b'MESSAGE":[', b'MESSAGE" : [')


class Triggers:
    """A set of literals. The search is fastest if each starts with three uncommon bytes."""

    def __init__(self, literals: Iterable[str]) -> None:
        spellings = sorted({each for text in literals for each in _spellings(text.encode())})
        spellings += _JOURNAL_BYTES
        size = _MAX_PER_SEARCH - 1
        # Only a leftmost match kind enables the prefilter.
        self._searches = [
            BytesAhoCorasick(
                [_DECOY, *spellings[start : start + size]], matchkind=MatchKind.LeftmostFirst
            ).find_matches_as_indexes
            for start in range(0, len(spellings), size)
        ]

    def find(self, data: bytes) -> list[int]:
        """Where each trigger starts, in no particular order."""
        return [start for search in self._searches for which, start, _ in search(data) if which]

    def are_in(self, text: str) -> bool:
        """Whether the text holds any."""
        return bool(self.find(text.encode()))


def _spellings(literal: bytes) -> Iterator[bytes]:
    yield literal
    head, colon, rest = literal.partition(b":")
    if colon:
        yield head.ljust(_LOGCAT_TAG_WIDTH) + colon + rest
    if rest:
        yield from (head + colon + each for each in _AFTER_COLON)
