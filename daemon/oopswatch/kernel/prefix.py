"""Infer a prefix that nobody listed, from where a report's landmarks stand in their lines."""

import re

from oopswatch.kernel.classify import classify, match_header
from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import Shape
from oopswatch.kernel.triggers import has_trigger

_MAX_PREFIX = 200

_LANDMARK = re.compile(
    r"CPU: \d+ (?:UID: \d+ )?PID: \d+ Comm|Call [Tt]race:|Hardware name: |Modules linked in:"
    r"|-{12}\[ cut here|---\[ end trace|INFO: task "
)
_HEADER_START = re.compile(
    r"(?:NMI )?watchdog: |rcu: |\[ (?:BUG|INFO)|BUG: |WARNING: |INFO: |UBSAN: |PANIC|Oops"
    r"|[Kk]ernel |Un(?:able|handled) |general prot|divide error|invalid opcode|Internal error"
    r"|rust_kernel|unreferenced object|BUG \S+ \(|traps: |CFI failure|Insufficient stack|SError"
)
_TOKEN = re.compile(r"(?P<number>\d+)|(?P<word>[^\W\d]+)|(?P<space> +)|.")


class PrefixLearner:
    """Holds the latest prefix seen before a landmark, and strips its like from other lines.

    What stands before one landmark may only be the stump of a line that was cut off. So until it is
    seen before a second, a landmark with nothing before it disproves it.
    """

    def __init__(self) -> None:
        self.knows_one = self._is_proven = False
        self._learnt_from = ""
        """The line that wakes the parser is read twice, and is no proof of itself."""
        self._exact: re.Pattern[str] | None = None
        self._loose: re.Pattern[str] | None = None

    def apply(self, record: Record) -> None:
        """Move the prefix, if the record has it, from its text to its wrapper."""
        header = record.header
        unknown = record.shape <= Shape.NAME or (header is not None and header.floats)
        if self.knows_one and not self._is_proven and _starts_at_landmark(record):
            self.knows_one, self._exact, self._loose = False, None, None
        if self._exact and self._loose:
            found = self._exact.match(record.text)
            # Words in it can vary (a month, a level), but then so could any two lines match.
            if found := found or (self._loose.match(record.text) if unknown else None):
                _strip(record, found.end())
                if not self._is_proven and record.raw != self._learnt_from:
                    self._is_proven = _starts_at_landmark(record)
                record.may_be_stump = not self._is_proven
                return
        if unknown and (length := _prefix_length(record.text)):
            self._learn(record.text[:length], record.raw)
            _strip(record, length)
            record.may_be_stump = True

    def _learn(self, prefix: str, line: str) -> None:
        self.knows_one, self._is_proven, self._learnt_from = True, False, line
        self._exact = _template(prefix, word=None)
        self._loose = _template(prefix, word=r"[^\W\d]++")


def _starts_at_landmark(record: Record) -> bool:
    return bool((record.header and not record.header.floats) or _LANDMARK.match(record.text))


def _prefix_length(text: str) -> int:
    if has_trigger(text.encode()):
        for start in _HEADER_START.finditer(text, 0, _MAX_PREFIX):
            header = match_header(text[start.start() :])
            if header and not header.floats:
                return start.start()
    landmark = _LANDMARK.search(text, 0, _MAX_PREFIX + 40)
    return landmark.start() if landmark else 0


def _template(prefix: str, word: str | None) -> re.Pattern[str]:
    """Numbers and their padding vary. The last space is one: the kernel's own indent follows."""
    parts = []
    for token in _TOKEN.finditer(prefix.rstrip(" ")):
        if token["number"]:
            parts.append(r" *+\d++")
        elif token["space"]:
            parts.append(" *+")
        elif token[0] in ":-":
            parts.append("[:-]")  # grep writes one on a match, the other on the lines around it.
        else:
            parts.append(word if word and token["word"] else re.escape(token[0]))
    return re.compile("".join(parts) + (" ?" if prefix.endswith(" ") else ""))


def _strip(record: Record, length: int) -> None:
    record.wrapper += record.text[:length]
    record.text, record.header, record.frame = record.text[length:], None, None
    record.inferred = True
    classify(record)
