"""A user's regular expression: matched in linear time, and scanned for by its literals."""

import re
from collections.abc import Iterator
from functools import lru_cache

from oopswatch.kernel.linux.regex import lazy_regex

_MIN_LITERAL = 3
"""A shorter trigger would turn off the scan's fast search."""

_PIECE = lazy_regex(
    r"""
    (?P<flags>\(\?[a-zA-Z-]+[:)]) | (?P<open>\((?:\?P?<\w+>|\?:)?) | (?P<close>\)) | (?P<bar>\|)
    | (?P<optional>(?:[*?]|\{0+(?:,\d*)?\})\??) | (?P<repeat>(?:\+|\{\d+(?:,\d*)?\})\??)
    | (?P<anchor>[$^]|\\[Az])
    | (?P<other>\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\] | \\Q.*?(?:\\E|$) | \\[pPx]\{[^}]*\}
        | \\x.. | \\[pP]. | \\\d+ | \\\w | \.)
    | \\?(?P<literal>.)
    """,
    re.VERBOSE | re.DOTALL,
)
"""One piece of RE2's syntax."""

_ESCAPED = lazy_regex(r'[^ -~]|["\\<>&]')


class UserRegex:
    """A compiled pattern in RE2's syntax."""

    def __init__(self, pattern: str) -> None:
        """Raises ValueError if the pattern is not valid."""
        import re2  # Late: most runs have no rules, and should not pay for loading it.

        options = re2.Options()
        options.log_errors, options.never_nl = False, True
        try:
            self._regex = re2.compile(pattern, options)
        except re2.error as error:
            raise ValueError(error.args[0].decode(errors="replace")) from None
        self.groups: frozenset[str] = frozenset(self._regex.groupindex)
        pieces = list(_PIECE.finditer(pattern))
        ignores_case = any("i" in (piece["flags"] or "") for piece in pieces)
        self.literals = () if ignores_case else _required_literals(iter(pieces))
        """Every match holds one of these. Empty if there are no such."""
        # A raw line has a prefix and may end in CR, so anchors cannot hold there.
        unanchored = "".join("(?:)" if piece["anchor"] else piece[0] for piece in pieces)
        self._in_raw_text = re2.compile(unanchored.encode(), options)

    def search(self, text: str) -> dict[str, str] | None:
        """The named groups that took part in the first match, or None if there is no match."""
        if self.literals and not any(literal in text for literal in self.literals):
            return None
        found = self._regex.search(text)
        return {name: each for name, each in found.groupdict().items() if each} if found else None

    def find(self, lines: bytes) -> list[int]:
        """A place in each of these raw lines that may match. Far slower than finding literals."""
        places, start = [], 0
        while start < len(lines) and (found := self._in_raw_text.search(lines, start)):
            places.append(found.start())
            start = found.end() + (found.end() == found.start())
        return places


@lru_cache(maxsize=1024)
def compile_user_regex(pattern: str) -> UserRegex:
    """The pattern, compiled once. Raises ValueError if it is not valid."""
    return UserRegex(pattern)


def _required_literals(pieces: Iterator[re.Match[str]]) -> tuple[str, ...]:
    """Literals of which every match of a group holds one. Reads up to the group's end."""
    branches: list[list[str | tuple[str, ...]]] = [[]]
    for piece in pieces:
        atoms = branches[-1]
        if piece["close"]:
            break
        if piece["bar"]:
            branches.append([])
        elif piece["open"] or (piece["flags"] or "").endswith(":"):
            atoms.append(_required_literals(pieces))
        elif piece["optional"]:
            atoms[-1:] = [()]
        elif not piece["flags"]:
            atoms.append(piece["literal"] or ())
    found = [_most_selective(atoms) for atoms in branches]
    return tuple(literal for each in found for literal in each) if all(found) else ()


def _most_selective(atoms: list[str | tuple[str, ...]]) -> tuple[str, ...]:
    """The best choice among a branch's runs of characters and its groups' literals."""
    runs = "".join(atom if isinstance(atom, str) else "\n" for atom in atoms).split("\n")
    parts = [part for run in runs for part in _intact_parts(run) if len(part) >= _MIN_LITERAL]
    choices = [(part,) for part in parts] + [
        atom for atom in atoms if isinstance(atom, tuple) and atom
    ]
    return max(choices, key=lambda literals: min(map(len, literals)), default=())


def _intact_parts(run: str) -> list[str]:
    """The parts of a run that no wrapper alters.

    dmesg colours a message at its first colon, and JSON and HTML escape some characters.
    """
    head, _, rest = run.partition(":")
    return [part.strip() for each in (head, rest) for part in _ESCAPED.split(each)]
