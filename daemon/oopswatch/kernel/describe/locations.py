"""The places in the code that a report's lines name, for those who show or symbolize a crash."""

from typing import Literal, NamedTuple

from oopswatch.kernel.events.crash import Frame
from oopswatch.kernel.lex.frames import find_symbol
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.setup.knowledge import shared_knowledge

_COUNTER_SHAPES = (shapes.IP, shapes.INLINE_IP, shapes.FAULT_DETAIL)
"""Before 4.10, x86 also named the program counter among a page fault's details."""


class Location(NamedTuple):
    """A place in the code, and the kind of line that names it."""

    frame: Frame
    role: Literal["header", "counter", "frame"]
    """A crash's first line, a line with the program counter, or an entry of a call trace."""


def location_in(line: str) -> Location | None:
    """The place that one line of a crash's `report` names, if the line is of one of those kinds.

    This reads the text, not a field of the record, so it serves crashes that any release stored.
    """
    line = line.encode(errors="replace").decode()  # JSON can hold a lone surrogate.
    _, shape, header, frame, *_ = shared_knowledge(None, None).classifier.classify(line)
    if frame:
        return Location(frame, "frame")
    if (header or shape in _COUNTER_SHAPES) and (symbol := find_symbol(line)):
        return Location(symbol, "header" if header else "counter")
    return None
