"""Infer a prefix that nobody listed, from where a report's landmarks stand in their lines."""

import re

from msgspec.structs import replace

from oopswatch.kernel.lex.classify import Classifier
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.regex import lazy_regex

_MAX_PREFIX = 200

_LANDMARK = lazy_regex(
    r"CPU: \d+ (?:UID: \d+ )?PID: \d+ Comm|Call [Tt]race:|Hardware name: |Modules linked in:"
    r"|--{11}\[ cut here|---\[ end trace|INFO: task "
)
"""Each branch starts with a literal, so that the search can skip to their first characters."""

_HEADER_START = lazy_regex(
    r"(?:NMI )?watchdog: |rcu: |\[ (?:BUG|INFO)|BUG: |WARNING: |INFO: |UBSAN: |PANIC|Oops"
    r"|[Kk]ernel |Un(?:able|handled) |general prot|divide error|invalid opcode|Internal error"
    r"|rust_kernel|unreferenced object|BUG \S+ \(|traps: |CFI failure|Insufficient stack|SError"
)
_DAMAGED_TIMESTAMP = lazy_regex(r"(?=.{0,16}\d{3}).{4,48}\] ")
_PIECE = lazy_regex(r"(?P<number>\d+)|(?P<word>[^\W\d]+)|(?P<space> +)|.")


class PrefixLearner:
    """Holds the latest prefix seen before a landmark, and strips its like from other lines.

    What stands before one landmark may only be the stump of a line that was cut off. So until it is
    seen before a second, a landmark with nothing before it disproves it.
    """

    def __init__(self, classifier: Classifier) -> None:
        self.has_prefix = False
        self.is_unproven = False
        self._classifier = classifier
        self._learnt_from = ""
        """The line that wakes the parser is read twice, and is no proof of itself."""
        self._follows_timestamp = False
        self._exact: re.Pattern[str] | None = None
        self._loose: re.Pattern[str] | None = None

    def apply(self, token: Token) -> Token:
        """The token with the prefix, if it has one, moved from its text to its wrapper."""
        header = token.header
        is_unknown = isinstance(token.shape, shapes.Unknown) or (
            header is not None and header.floats
        )
        if self.is_unproven and _starts_at_landmark(token):
            self.forget()
        if self._exact and self._loose and self._follows_timestamp == (token.uptime_s is not None):
            found = self._exact.match(token.text)
            # Words in it can vary (a month, a level), but then so could any two lines match.
            if found := found or (self._loose.match(token.text) if is_unknown else None):
                token = self._strip(token, found.end())
                if self.is_unproven and token.raw != self._learnt_from:
                    self.is_unproven = not _starts_at_landmark(token)
                return token
        if is_unknown and (length := self._prefix_length(token.text)):
            self._learn(token.text[:length], token)
            return self._strip(token, length)
        if is_unknown and "+0x" in token.text and (found := _DAMAGED_TIMESTAMP.match(token.text)):
            stripped = self._strip(token, found.end())
            return stripped if stripped.frame else token
        return token

    def may_find_prefix(self, text: str) -> bool:
        """Whether `apply` could learn anything from a line of no known shape."""
        return "+0x" in text or self._prefix_length(text) > 0

    def forget(self) -> None:
        """Drop the prefix, unless it has been proved."""
        if self.is_unproven:
            self.has_prefix = self.is_unproven = False
            self._exact = self._loose = None

    def _learn(self, prefix: str, token: Token) -> None:
        self.has_prefix, self.is_unproven, self._learnt_from = True, True, token.raw
        self._follows_timestamp = token.uptime_s is not None
        self._exact = _template(prefix, word=None)
        self._loose = _template(prefix, word=r"[^\W\d]++")

    def _prefix_length(self, text: str) -> int:
        if self._classifier.triggers.are_in(text):
            for start in _HEADER_START.finditer(text, 0, _MAX_PREFIX):
                header = self._classifier.match_header(text[start.start() :])
                if header and not header.floats:
                    return start.start()
        landmark = _LANDMARK.search(text, 0, _MAX_PREFIX + 40)
        return landmark.start() if landmark else 0

    def _strip(self, token: Token, length: int) -> Token:
        stripped = token.with_content(self._classifier.classify(token.text[length:]))
        return replace(stripped, wrapper=token.wrapper + token.text[:length], is_inferred=True)


def _starts_at_landmark(token: Token) -> bool:
    return bool((token.header and not token.header.floats) or _LANDMARK.match(token.text))


def _template(prefix: str, word: str | None) -> re.Pattern[str]:
    """Numbers and their padding vary. The last space is one: the kernel's own indent follows."""
    parts = []
    for piece in _PIECE.finditer(prefix.rstrip(" ")):
        if piece["number"]:
            parts.append(r" *+\d++")
        elif piece["space"]:
            parts.append(" *+")
        elif piece[0] in ":-":
            parts.append("[:-]")  # grep writes one on a match, the other on the lines around it.
        else:
            parts.append(word if word and piece["word"] else re.escape(piece[0]))
    return re.compile("".join(parts) + (" ?" if prefix.endswith(" ") else ""))
