"""Recognising a known bug in a report that is too damaged to have that bug's title."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from sqlite3 import Connection

from oopswatch.kernel import HEADLESS, Crash, Frame, is_machinery, name_of
from oopswatch.store.db.codec import storable
from oopswatch.store.queries import bugs
from oopswatch.store.records import is_sound

MAX_FUNCTIONS = 32
"""Of a stack. Deeper ones are the entry code that every stack shares."""

MIN_CALLERS = 3
"""To recognise a bug without its blamed function. Fewer are shared by too many bugs."""

_HEADER_LINES = 3  # A rule of dashes and a message can come before the header.
_PLACE = re.compile(r"(?<![\w./-])[\w./-]+\.(?:[chS]|rs):\d+")
_PATH_FOR_A_FUNCTION = re.compile(r" in [\w./-]+\.(?:[chS]|rs)$")
_NO_SYMPTOM = HEADLESS.title.partition(" in ")[0]


def remember(db: Connection, variant: int, crash: Crash, *, afresh: bool = False) -> bool:
    """Keep the stack of a variant's first sound report. Returns whether this was it."""
    query = "SELECT 1 FROM variants WHERE seq = ? AND stack IS NULL"
    if not crash.function or not (afresh or db.execute(query, (variant,)).fetchone()):
        return False
    db.execute(
        "UPDATE variants SET symptom = ?, place = ?, stack = ? WHERE seq = ?",
        (_symptom(crash), _place(crash), "\n".join(stack_of(crash)), variant),
    )
    return True


def stack_of(crash: Crash) -> list[str]:
    """The blamed function, then its callers."""
    return _functions(crash.function, crash.frames)


def score(stack: Sequence[str], stored: str | None) -> float:
    """How alike two stacks are, from 0 to 1."""
    return SequenceMatcher(None, stack, (stored or "").split("\n")).ratio()


def find(db: Connection, crash: Crash) -> int | None:
    """The one bug that agrees with all that is certain in a cut-off or ambiguous report.

    To join the wrong bug is to miss a new one, so a report that fits two joins neither.
    """
    if is_sound(crash):
        return None
    is_headless = _symptom(crash) == _NO_SYMPTOM
    certain = [frame for frame in crash.frames if not frame.doubtful]
    if not crash.function or is_machinery(crash.function):
        fits = _by_callers(db, crash, _functions(None, certain))
    elif _is_named_outside_the_trace(crash):
        fits = _by_function(db, crash.function) if is_headless else set()
    elif is_headless or crash.ambiguous:
        fits = _by_callers(db, crash, _functions(None, certain))
    else:
        fits = set()  # The top of its trace is sound, and so is its title.
    return fits.pop() if len(fits) == 1 else None


def _by_function(db: Connection, function: str) -> set[int]:
    function = storable(function)
    rows = db.execute("SELECT * FROM variants WHERE instr(stack, ?) = 1", (function,))
    return {row["bug"] for row in rows if row["stack"].split("\n")[0] == function}


def _by_callers(db: Connection, crash: Crash, seen: Sequence[str]) -> set[int]:
    if not seen:
        return _by_header(db, crash)
    symptom = _symptom(crash)
    rows = db.execute(
        "SELECT * FROM variants WHERE instr(stack, :first)"
        + ("" if symptom == _NO_SYMPTOM else " AND symptom = :symptom"),
        {"first": seen[0], "symptom": symptom},
    )
    return {row["bug"] for row in rows if _is_part_of(seen, row["stack"].split("\n"))}


def _by_header(db: Connection, crash: Crash) -> set[int]:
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
    )
    return {row["seq"] for row in rows}


def _is_part_of(seen: Sequence[str], stack: Sequence[str]) -> bool:
    rest = iter(stack)
    is_in_order = all(function in rest for function in seen[: MAX_FUNCTIONS // 2])
    return is_in_order and (seen[0] == stack[0] or len(seen) >= MIN_CALLERS)


def _is_named_outside_the_trace(crash: Crash) -> bool:
    """Whether the header or the program counter names the function, as no lost frame can undo."""
    own = [frame for frame in crash.frames if name_of(frame.function) == crash.function]
    if not own:
        return True
    others = (frame for trace in crash.traces for frame in trace.frames)
    printed = own[0].function
    in_traces = sum(frame.function == printed for frame in (*crash.frames, *others))
    return crash.report.count(f"{printed}+0x") > in_traces


def _symptom(crash: Crash) -> str:
    if crash.function:
        return storable(crash.title.rsplit(" in ", 1)[0])
    return storable(_PATH_FOR_A_FUNCTION.sub("", crash.title))


def _place(crash: Crash) -> str | None:
    head = crash.report.split("\n", _HEADER_LINES)[:_HEADER_LINES]
    found = _PLACE.search(" ".join(head))
    return storable(found[0]) if found else None


def _functions(blamed: str | None, frames: Iterable[Frame]) -> list[str]:
    names = (name_of(frame.function) for frame in frames if frame.reliable)
    own = [name for name in names if not is_machinery(name)]
    unique = dict.fromkeys([blamed, *own] if blamed else own)
    return [storable(name) for name in unique][:MAX_FUNCTIONS]
