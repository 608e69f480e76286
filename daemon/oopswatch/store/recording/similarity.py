"""Recognising a known bug in a report that damage or tangling has given another title.

To join the wrong bug is to hide a new one. So a report must agree with a bug in all that it is
certain of, and one that fits two bugs equally well joins neither.
"""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from sqlite3 import Connection, Row

from oopswatch.kernel import HEADLESS, Crash, Damage, Frame, is_machinery, is_misspelt, name_of
from oopswatch.store.db.codec import storable
from oopswatch.store.queries import bugs
from oopswatch.store.records import is_sound

MAX_FUNCTIONS = 32
"""Of a stack. Deeper ones are the entry code that every stack shares."""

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

_HEADER_LINES = 3  # A rule of dashes and a message can come before the header.
_PLACE = re.compile(r"(?<![\w./-])[\w./-]+\.(?:[chS]|rs):\d+")
_PATH_FOR_A_FUNCTION = re.compile(r" in [\w./-]+\.(?:[chS]|rs)$")
_NO_SYMPTOM = HEADLESS.title.partition(" in ")[0]


def remember(db: Connection, variant: int, crash: Crash, *, afresh: bool = False) -> None:
    """Keep what identifies a variant, from its first sound report."""
    query = "SELECT 1 FROM variants WHERE seq = ? AND stack IS NULL"
    if crash.function and (afresh or db.execute(query, (variant,)).fetchone()):
        stack = stack_of(crash)
        values = {
            "symptom": _symptom(crash),
            "place": _place(crash),
            "function": stack[0],
            "caller": stack[1] if len(stack) > 1 else None,
            "code": crash.code and storable(crash.code),
            "stack": "\n".join(stack),
            "frames": frames_of(crash),
        }
        assignments = ", ".join(f"{name} = :{name}" for name in values)
        db.execute(f"UPDATE variants SET {assignments} WHERE seq = :seq", values | {"seq": variant})


def stack_of(crash: Crash) -> list[str]:
    """The blamed function, then its callers."""
    return _functions(crash.function, crash.frames)


def frames_of(crash: Crash) -> str:
    """The reliable frames of all its traces, one `function+offset` a line."""
    frames = (*crash.frames, *(frame for trace in crash.traces for frame in trace.frames))
    return "\n".join(dict.fromkeys(_call_site(frame) for frame in frames if frame.reliable))


def score(stack: Sequence[str], stored: str | None) -> float:
    """How alike two stacks are, from 0 to 1."""
    return SequenceMatcher(None, stack, (stored or "").split("\n")).ratio()


def find(db: Connection, crash: Crash) -> int | None:
    """The one bug that a report with an unknown title is a damaged repeat of."""
    if is_sound(crash) and not (crash.function and crash.code):
        return None
    report = _Report(crash)
    if not (report.function or report.callers):
        return _by_header(db, crash)
    fits: dict[int, int] = {}
    for row in report.candidates(db):
        if report.fits(row):
            fits[row["bug"]] = max(fits.get(row["bug"], 0), report.evidence(row))
    best = [bug for bug, evidence in fits.items() if evidence == max(fits.values())]
    return best[0] if len(best) == 1 else None


class _Report:
    """A report with an unknown title, to hold against rows of `variants`."""

    def __init__(self, crash: Crash) -> None:
        self._crash = crash
        self._symptom, self._place = _symptom(crash), _place(crash)
        self._is_headless = self._symptom == _NO_SYMPTOM
        self._damage = {each for each in Damage if each in crash.problems}
        # A doubtful frame can speak for a bug, but not against it.
        self.callers = _functions(None, crash.frames)
        self._certain = _functions(None, (frame for frame in crash.frames if not frame.doubtful))
        self._call_sites = {_call_site(frame) for frame in crash.frames if frame.reliable}
        named = (frame for frame in crash.frames if name_of(frame.function) == crash.function)
        self._blamed_frame = next(named, None)
        is_named = crash.function and not is_machinery(crash.function)
        self.function = storable(crash.function or "") if is_named else None

    def candidates(self, db: Connection) -> list[Row]:
        """The variants whose stacks start with its function, or with one of its first callers."""
        callers = [] if is_sound(self._crash) else self.callers[:3] + self._certain[:2]
        found: list[Row] = []
        for name in filter(None, dict.fromkeys([self.function, *callers])):
            query = "SELECT * FROM variants WHERE (function = ? OR caller = ?) AND stack NOT NULL"
            rows = db.execute(f"{query} LIMIT {MAX_CANDIDATES}", (name, name)).fetchall()
            found += rows if len(rows) < MAX_CANDIDATES else []
        if self.function and Damage.NAME in self._damage:
            # Its first caller may be misspelt too.
            query = "SELECT * FROM variants WHERE function BETWEEN ? AND ? AND stack NOT NULL"
            start = self.function[:_PREFIX_CHARS]
            rows = db.execute(f"{query} LIMIT {MAX_CANDIDATES}", (start, f"{start}~")).fetchall()
            found += rows if len(rows) < MAX_CANDIDATES else []
        return found

    def fits(self, known: Row) -> bool:
        """Whether nothing that it is certain of speaks against the variant, and enough for it."""
        stack = known["stack"].split("\n")
        if self._damage and self._is_garbled_copy(known, stack):
            return True
        if not (self._header_fits(known) and self._certain_frames_fit(stack)):
            return False
        agreeing = len(set(self.callers).intersection(stack))
        if stack[0] == (self.function or self.callers[0]):
            return self._is_headless or not self.function or agreeing >= MIN_CALLERS - 1
        if agreeing < MIN_CALLERS:
            return False
        if self.function in stack:
            return self._has_lost_its_top(known)
        return self.function is None or self._has_a_foreign_top(known)

    def evidence(self, known: Row) -> int:
        """How many of its frames the variant has at the very same offset."""
        return len(self._call_sites.intersection(known["frames"].split("\n")))

    def _is_garbled_copy(self, known: Row, stack: Sequence[str]) -> bool:
        """Whether it differs from the variant only in what the parser says may be damaged."""
        is_same_spot = self._is_same_spot(known)
        if is_same_spot is False or not self._symptom_may_be(known, bool(is_same_spot)):
            return False
        callers = [name for name in self.callers if name != self.function]
        read = [name for name in callers if any(_may_be(name, each) for each in stack)]
        if len(read) < int(MIN_AGREEMENT * len(callers)) or not (read or is_same_spot):
            return False
        is_same_call = self._is_same_call(known, callers)
        if self.function in (None, stack[0]):
            return bool(is_same_spot or (is_same_call and self.function))
        if Damage.NAME not in self._damage or not is_misspelt(self.function or "", stack[0]):
            return False
        # Siblings such as `rx` and `tx` can have the same code, but are called from two places.
        may_be_sibling = len(self.function or "") == len(stack[0]) and is_same_call is False
        return bool(is_same_spot or is_same_call) and not may_be_sibling

    def _is_same_spot(self, known: Row) -> bool | None:
        """Whether the line of source and the code are the variant's. None if neither can tell."""
        verdicts = []
        if self._place and known["place"]:
            (file, line), (known_file, known_line) = (
                each.split(":") for each in (self._place, known["place"])
            )
            verdicts.append(line == known_line and _may_be(file, known_file))
        if self._crash.code and known["code"]:
            matcher = SequenceMatcher(None, self._crash.code.split(), known["code"].split())
            verdicts.append(matcher.ratio() >= MIN_AGREEMENT)
        return all(verdicts) if verdicts else None

    def _symptom_may_be(self, known: Row, is_same_spot: bool) -> bool:
        if self._symptom == known["symptom"] or self._is_headless:
            return True
        if Damage.HEADER not in self._damage or self._crash.severity != known["severity"]:
            return False
        is_stand_in = self._crash.kind in _STAND_IN_KINDS
        return is_same_spot or is_stand_in or is_misspelt(self._symptom, known["symptom"])

    def _is_same_call(self, known: Row, callers: Sequence[str]) -> bool | None:
        """Whether its first caller is at the variant's offset. None if either is unreadable."""
        frames = (each for each in self._crash.frames if each.reliable)
        first = next((each for each in frames if [name_of(each.function)] == callers[:1]), None)
        if first is None or not first.offset:
            return None
        name = _call_site(first).partition("+")[0]
        sites = [each for each in known["frames"].split("\n") if each.startswith(f"{name}+")]
        return _call_site(first) in sites if sites else None

    def _header_fits(self, known: Row) -> bool:
        """Whether the symptom, line of source and faulting instructions can be the variant's."""
        is_same_symptom = self._symptom == known["symptom"]
        if self._place and known["place"] and self._place != known["place"]:
            return False
        if self._crash.code and known["code"] and not self._crash.ambiguous:
            # The same instructions on the same path are one fault, even under a damaged header.
            is_plain_oops = self._crash.kind == HEADLESS.kind
            may_differ = is_plain_oops or not is_sound(self._crash)
            is_same_code = _is_same_code(self._crash.code, known["code"])
            return is_same_code and (is_same_symptom or may_differ)
        return (is_same_symptom or self._is_headless) and not is_sound(self._crash)

    def _certain_frames_fit(self, stack: Sequence[str]) -> bool:
        agreeing = len(set(self._certain).intersection(stack))
        return agreeing >= int(MIN_AGREEMENT * len(self._certain))

    def _has_a_foreign_top(self, known: Row) -> bool:
        """Whether its function is a doubtful frame, with the variant's whole top below it."""
        is_doubtful = self._blamed_frame is not None and self._blamed_frame.doubtful
        first_frame = known["frames"].partition("\n")[0]
        return is_doubtful and known["function"] in self.callers and first_frame in self._call_sites

    def _has_lost_its_top(self, known: Row) -> bool:
        """Whether its function, one of the variant's callers, is blamed for want of a better."""
        if self._blamed_frame is None:
            return False  # The header or the program counter names it.
        if self._is_headless or self._crash.ambiguous:
            return True
        is_same_call = _call_site(self._blamed_frame) in known["frames"].split("\n")
        return is_same_call and self._blamed_frame.offset is not None


def _by_header(db: Connection, crash: Crash) -> int | None:
    """With no line of source, it takes an open bug that this console or this kernel has had."""
    rows = db.execute(
        f"""
        SELECT DISTINCT bugs.seq FROM variants JOIN bugs ON bugs.seq = bug
        WHERE stack IS NOT NULL AND symptom = :symptom AND iif(:place IS NOT NULL, place = :place,
            {bugs.STATE} = 'open' AND (
                EXISTS (SELECT 1 FROM bug_consoles
                    WHERE bug = bugs.seq AND source = :source AND host = :host)
                OR EXISTS (SELECT 1 FROM bug_kernels WHERE bug = bugs.seq AND kernel = :kernel)))
        LIMIT 2
        """,
        {
            "symptom": _symptom(crash),
            "place": _place(crash),
            "source": storable(crash.source or ""),
            "host": storable(crash.host or ""),
            "kernel": crash.kernel and storable(crash.kernel),
        },
    ).fetchall()
    return rows[0]["seq"] if len(rows) == 1 else None


def _may_be(name: str, known: str) -> bool:
    return name == known or is_misspelt(name, known)


def _is_same_code(one: str, other: str) -> bool:
    """The bytes up to the faulting one are compared, so two faults in one function differ."""
    first, second = (code.partition("<")[0].partition("(")[0].split() for code in (one, other))
    if not (first and second):
        return one == other
    same = sum(a == b for a, b in zip(reversed(first), reversed(second), strict=False))
    return same >= MIN_AGREEMENT * min(len(first), len(second))


def _symptom(crash: Crash) -> str:
    if crash.function:
        return storable(crash.title.rsplit(" in ", 1)[0])
    return storable(_PATH_FOR_A_FUNCTION.sub("", crash.title))


def _place(crash: Crash) -> str | None:
    head = crash.report.split("\n", _HEADER_LINES)[:_HEADER_LINES]
    found = _PLACE.search(" ".join(head))
    return storable(found[0]) if found else None


def _call_site(frame: Frame) -> str:
    return storable(f"{frame.function}+{frame.offset or 0:#x}")


def _functions(blamed: str | None, frames: Iterable[Frame]) -> list[str]:
    names = (name_of(frame.function) for frame in frames if frame.reliable)
    own = [name for name in names if not is_machinery(name)]
    unique = dict.fromkeys([blamed, *own] if blamed else own)
    return [storable(name) for name in unique][:MAX_FUNCTIONS]
