"""A dump in the middle of being printed, and what taking a line does to it."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from oopswatch.kernel.frames import find_symbol, plain_name
from oopswatch.kernel.grammars import Grammar, start_of
from oopswatch.kernel.kinds import Header
from oopswatch.kernel.record import Record
from oopswatch.kernel.script import Place
from oopswatch.kernel.shapes import Shape

CODE_BYTES = 64

_MAX_STACK = 64
"""Frames kept as evidence. Tangles are decided near the top of a stack."""

_PID = re.compile(r"PID: (\d{1,9})|, pid: (\d{1,9})|/(\d{1,9}):?$|:(\d{1,9})\]$")
_NAMES_A_TASK = frozenset({Shape.TASK, Shape.ACCESS, Shape.ATOMIC})


@dataclass(frozen=True, eq=False, slots=True)
class Origin:
    """How a dump began. It is the same in every reading of a tangle."""

    start: int
    """The index of its first record in the episode."""
    grammar: Grammar
    name: str = ""
    header: Header | None = None
    parent: "Origin | None" = None
    """The crash whose incident this dump is part of."""
    function: str | None = None
    """The function that its header names."""

    @property
    def root(self) -> "Origin":
        """The dump that its incident began with."""
        return self.parent or self


class Dump(NamedTuple):
    """Immutable, so that rival readings can share it."""

    origin: Origin
    place: Place
    ended: bool
    """It has been complete once; a tail may still follow."""
    caller: str | None
    uptime_s: float | None
    pid: str | None
    stack: tuple[str, ...]
    """The function at the program counter, then those of the first call trace."""
    previous: str
    """The latest function of the trace that it is printing."""
    in_later_trace: bool
    code_bytes: int
    """How much of a `Code:` line it has, while that line is unfinished."""
    last: int
    """The index of its latest record."""


def begin(origin: Origin, record: Record) -> Dump:
    """The dump that has only its first line."""
    place = start_of(origin.grammar)
    pid = pid_in(record.text) if origin.header else None
    return Dump(
        origin,
        place,
        place.finished,
        record.caller,
        record.uptime_s,
        pid,
        (),
        "",
        False,
        0,
        origin.start,
    )


def advance(dump: Dump, place: Place, record: Record, index: int) -> Dump:
    """The dump once it has taken a record that leads to `place`."""
    origin, _, ended, caller, uptime_s, pid, stack, previous, later, _, _ = dump
    shape, code_bytes = record.shape, 0
    if shape is Shape.FRAME or shape is Shape.BOTTOM or shape is Shape.IP:
        if name := function_in(record):
            previous = name
            if not (later or ended) and len(stack) < _MAX_STACK:
                stack = (*stack, name)
    elif shape in _CHANGE_CONTEXT:
        if shape is Shape.CODE_START:
            code_bytes = len(record.text.split()) - 1 or -1
        elif shape is Shape.BYTES:
            code_bytes = (
                (max(dump.code_bytes, 0) + len(record.text.split())) % CODE_BYTES
                if dump.code_bytes
                else 0
            )
        elif shape is Shape.TRACE:
            previous, later = ("" if later else previous), False
        elif shape in _NAMES_A_TASK:
            pid = pid or pid_in(record.text)
        else:
            previous, later = "", bool(stack) or shape is Shape.LOCK_LABEL
    place.steps()
    if record.uptime_s is not None:
        uptime_s = record.uptime_s
    ended = ended or place.finished
    caller = record.caller or caller
    return _new(
        Dump,
        (origin, place, ended, caller, uptime_s, pid, stack, previous, later, code_bytes, index),
    )


_CHANGE_CONTEXT = _NAMES_A_TASK | {
    Shape.CODE_START,
    Shape.BYTES,
    Shape.TRACE,
    Shape.LABEL,
    Shape.LOCK_LABEL,
}
_new = tuple.__new__  # Half the cost of calling the class, on the hottest path.


def function_in(record: Record) -> str | None:
    """The function that a frame or a program counter line names."""
    frame = record.frame or find_symbol(record.text)
    return plain_name(frame.function) if frame else None


def pid_in(text: str) -> str | None:
    """The task that a header or a `CPU:` line names."""
    found = _PID.search(text.rstrip())
    return found[found.lastindex or 0] if found else None
