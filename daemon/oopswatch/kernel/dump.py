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
_ADDRESS = re.compile(r"(?:address:?|\bat) +(?:(?:0x)?([0-9a-f]{8,16})\b|\(null\))")
_NAMES_A_FUNCTION = frozenset({Shape.FRAME, Shape.BOTTOM, Shape.IP})
_STARTS_A_TRACE = frozenset({Shape.TRACE, Shape.LABEL, Shape.LOCK_LABEL})
_CODE_PIECES = frozenset({Shape.CODE_START, Shape.BYTES})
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
    address: str | None = None
    """The address that its header says was touched, in hex without leading zeros."""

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
    done_at: int | None
    """The index at which it had first ended and shown a stack."""
    caller: str | None
    pid: str | None
    stack: tuple[str, ...]
    """The function at the program counter, then those of the first call trace."""
    previous: str
    """The latest function of the trace that it is printing."""
    module: str | None
    """That function's module."""
    in_later_trace: bool
    code_bytes: int | None
    """How much of a `Code:` line it has, while that line is unfinished."""
    uptime_s: float | None
    last: int
    """The index of its latest record."""


def begin(origin: Origin, record: Record) -> Dump:
    """The dump that has only its first line."""
    place = start_of(origin.grammar)
    return Dump(
        origin=origin,
        place=place,
        ended=place.finished,
        done_at=None,
        caller=record.caller,
        uptime_s=record.uptime_s,
        pid=pid_in(record.text) if origin.header else None,
        stack=(),
        previous="",
        module=None,
        in_later_trace=False,
        code_bytes=None,
        last=origin.start,
    )


def advance(dump: Dump, place: Place, record: Record, index: int) -> Dump:
    """The dump once it has taken a record that leads to `place`."""
    origin, _, ended, done, caller, pid, stack, previous, module, later, _, then, _ = dump
    shape, code = record.shape, None
    if shape in _NAMES_A_FUNCTION:
        if frame := record.frame or find_symbol(record.text):
            previous, module = plain_name(frame.function), frame.module
            if not (later or ended) and len(stack) < _MAX_STACK:
                stack = (*stack, previous)
    elif shape in _NAMES_A_TASK:
        pid = pid or pid_in(record.text)
    elif shape in _STARTS_A_TRACE:
        # The first call trace goes on from the program counter.
        if later or shape is not Shape.TRACE:
            previous, module = "", None
        later = shape is Shape.LOCK_LABEL or (shape is Shape.LABEL and bool(stack))
    elif shape in _CODE_PIECES:
        code = _code_so_far(dump, record)
    if place.finished:
        ended, done = True, done or (index if previous else None)
    caller, now = record.caller or caller, record.uptime_s or then
    # Half the cost of calling the class, on the hottest path.
    return tuple.__new__(
        Dump,
        (origin, place, ended, done, caller, pid, stack, previous, module, later, code, now, index),
    )


def _code_so_far(dump: Dump, record: Record) -> int | None:
    words = len(record.text.split())
    if record.shape is Shape.CODE_START:
        return words - 1
    if dump.code_bytes is None or dump.code_bytes + words >= CODE_BYTES:
        return None
    return dump.code_bytes + words


def function_in(record: Record) -> str | None:
    """The function that a frame or a program counter line names."""
    frame = record.frame or find_symbol(record.text)
    return plain_name(frame.function) if frame else None


def address_in(text: str) -> str | None:
    """The address that a fault's header names, in hex without leading zeros."""
    found = _ADDRESS.search(text)
    return (found[1] or "").lstrip("0") or "0" if found else None


def pid_in(text: str) -> str | None:
    """The task that a header or a `CPU:` line names."""
    found = _PID.search(text.rstrip())
    return found[found.lastindex or 0] if found else None
