"""Recognising a known bug in a report that damage or tangling has given another title.

To join the wrong bug is to hide a new one. So a report must agree with a bug in all that it is
certain of, and one that fits two bugs equally well joins neither.
"""

from collections.abc import Container, Iterator, Sequence
from difflib import SequenceMatcher

from oopswatch.grouping.index import Index, Variant
from oopswatch.grouping.signature import Call, Signature
from oopswatch.kernel import HEADLESS, Doubt, is_machinery, is_misspelt

MIN_CALLERS = 3
"""To recognise a bug without its blamed function. Fewer are shared by too many bugs."""

MIN_AGREEMENT = 0.7
"""The share of a report's frames, or code bytes, that must match: the rest may be damaged."""

MAX_CANDIDATES = 50
"""More bugs than this share only entry code with a report, which identifies none of them."""

_STAND_IN_KINDS = frozenset({"oops", "trap"})
"""Their header is a report's second, and gives the title if the first is unreadable."""

_PREFIX_CHARS = 6
"""Of a misspelt function, to look up the known ones by."""

_NO_SYMPTOM = HEADLESS.title.partition(" in ")[0]


def original_of(index: Index, crash: Signature, ruled_out: Container[int]) -> Variant | None:
    """The variant of the one bug that a report is a damaged repeat of."""
    if crash.is_sound and not (crash.function and crash.code):
        return None
    report = _Report(crash)
    fits = {
        variant: len(_sites(crash.calls) & _sites(variant.signature.calls))
        for variant in report.candidates(index)
        if variant.bug not in ruled_out and report.fits(variant.signature)
    }
    best = [variant for variant, evidence in fits.items() if evidence == max(fits.values())]
    return best[0] if len({variant.bug for variant in best}) == 1 else None


def is_same_code(one: str, other: str) -> bool:
    """Whether the bytes up to the faulting one match, so that two faults in a function differ."""
    first, second = (code.partition("<")[0].partition("(")[0].split() for code in (one, other))
    if not (first and second):
        return one == other
    same = sum(a == b for a, b in zip(reversed(first), reversed(second), strict=False))
    return same >= MIN_AGREEMENT * min(len(first), len(second))


def may_be(name: str, known: str) -> bool:
    """Whether a name is the known one, or a damaged copy of it."""
    return name == known or is_misspelt(name, known)


class _Report:
    """A report with an unknown title, to hold against known signatures."""

    def __init__(self, crash: Signature) -> None:
        self._crash = crash
        self._is_headless = crash.symptom == _NO_SYMPTOM
        # A doubtful frame can speak for a bug, but not against it.
        self._callers = list(dict.fromkeys(call.function for call in crash.calls))
        self._certain = list(dict.fromkeys(c.function for c in crash.calls if not c.doubtful))
        self._blamed = next((c for c in crash.calls if c.function == crash.function), None)
        is_named = crash.function and not is_machinery(crash.function)
        self._function = crash.function if is_named else None

    def candidates(self, index: Index) -> Iterator[Variant]:
        """The variants whose stacks start with its function, or with one of its first callers."""
        crash = self._crash
        callers = [] if crash.is_sound else self._callers[:3] + self._certain[:2]
        names = list(filter(None, dict.fromkeys([self._function, *callers])))
        groups = [index.with_function(name, MAX_CANDIDATES) for name in names]
        if self._function and Doubt.DAMAGED_NAME in crash.doubts:  # Its caller may be misspelt too.
            groups.append(index.with_prefix(self._function[:_PREFIX_CHARS], MAX_CANDIDATES))
        if crash.source_line and not names:
            groups.append(index.with_source_line(crash.source_line, MAX_CANDIDATES))
        return (variant for group in groups if len(group) < MAX_CANDIDATES for variant in group)

    def fits(self, known: Signature) -> bool:
        """Whether nothing that it is certain of speaks against the variant, and enough for it."""
        if not (self._function or self._callers):
            return self._crash.symptom == known.symptom  # Its line of source has found it.
        if self._crash.is_garbled and self._is_garbled_copy(known):
            return True
        if not (self._header_fits(known) and self._certain_frames_fit(known)):
            return False
        agreeing = len(set(self._callers).intersection(known.stack))
        if known.function == (self._function or self._callers[0]):
            return self._is_headless or not self._function or agreeing >= MIN_CALLERS - 1
        if agreeing < MIN_CALLERS:
            return False
        if self._function in known.stack:
            return self._has_lost_its_top(known)
        return self._function is None or self._has_a_foreign_top(known)

    def _is_garbled_copy(self, known: Signature) -> bool:
        """Whether it differs from the variant only in what the parser says may be damaged."""
        is_same_spot = self._is_same_spot(known)
        if is_same_spot is False or not self._symptom_may_be(known, bool(is_same_spot)):
            return False
        callers = [name for name in self._callers if name != self._function]
        read = [name for name in callers if any(may_be(name, each) for each in known.stack)]
        if len(read) < int(MIN_AGREEMENT * len(callers)) or not (read or is_same_spot):
            return False
        is_same_call = self._is_same_call(known, callers)
        name, original = self._function or "", known.stack[0]
        if name in ("", original):
            return bool(is_same_spot or (is_same_call and name))
        if Doubt.DAMAGED_NAME not in self._crash.doubts or not is_misspelt(name, original):
            return False
        # Siblings such as `rx` and `tx` can have the same code, but are called from two places.
        may_be_sibling = len(name) == len(original) and is_same_call is False
        return bool(is_same_spot or is_same_call) and not may_be_sibling

    def _is_same_spot(self, known: Signature) -> bool | None:
        """Whether the line of source and the code are the variant's. None if neither can tell."""
        crash, verdicts = self._crash, []
        if crash.source_line and known.source_line:
            file, _, line = crash.source_line.rpartition(":")
            known_file, _, known_line = known.source_line.rpartition(":")
            verdicts.append(line == known_line and may_be(file, known_file))
        if crash.code and known.code:
            matcher = SequenceMatcher(None, crash.code.split(), known.code.split())
            verdicts.append(matcher.ratio() >= MIN_AGREEMENT)
        return all(verdicts) if verdicts else None

    def _symptom_may_be(self, known: Signature, is_same_spot: bool) -> bool:
        crash = self._crash
        if crash.symptom == known.symptom or self._is_headless:
            return True
        if Doubt.DAMAGED_HEADER not in crash.doubts or crash.severity != known.severity:
            return False
        is_stand_in = crash.kind in _STAND_IN_KINDS
        return is_same_spot or is_stand_in or is_misspelt(crash.symptom or "", known.symptom or "")

    def _is_same_call(self, known: Signature, callers: Sequence[str]) -> bool | None:
        """Whether its first caller is at the variant's offset. None if either is unreadable."""
        first = next((call for call in self._crash.calls if [call.function] == callers[:1]), None)
        if first is None or not first.offset:
            return None
        offsets = [call.offset for call in known.calls if call.function == first.function]
        return first.offset in offsets if offsets else None

    def _header_fits(self, known: Signature) -> bool:
        """Whether the symptom, line of source and faulting instructions can be the variant's."""
        crash = self._crash
        is_same_symptom = crash.symptom == known.symptom
        if crash.source_line and known.source_line and crash.source_line != known.source_line:
            return False
        if crash.code and known.code and not crash.ambiguous:
            # The same instructions on the same path are one fault, even under a damaged header.
            may_differ = crash.kind == HEADLESS.kind or not crash.is_sound
            return is_same_code(crash.code, known.code) and (is_same_symptom or may_differ)
        return (is_same_symptom or self._is_headless) and not crash.is_sound

    def _certain_frames_fit(self, known: Signature) -> bool:
        agreeing = len(set(self._certain).intersection(known.stack))
        return agreeing >= int(MIN_AGREEMENT * len(self._certain))

    def _has_a_foreign_top(self, known: Signature) -> bool:
        """Whether its function is a doubtful frame, with the variant's whole top below it."""
        is_doubtful = self._blamed is not None and self._blamed.doubtful
        has_top = _sites(known.calls[:1]) <= _sites(self._crash.calls)
        return is_doubtful and known.function in self._callers and has_top

    def _has_lost_its_top(self, known: Signature) -> bool:
        """Whether its function, one of the variant's callers, is blamed for want of a better."""
        if self._blamed is None:
            return False  # The header or the program counter names it.
        if self._is_headless or self._crash.ambiguous:
            return True
        return self._blamed.offset is not None and _sites([self._blamed]) <= _sites(known.calls)


def _sites(calls: Sequence[Call]) -> set[tuple[str, int | None]]:
    return {(call.function, call.offset) for call in calls}
