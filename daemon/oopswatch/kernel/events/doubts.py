"""What is missing from a crash or uncertain in it: a code for programs, a sentence for people."""

import re
from collections.abc import Iterable
from enum import StrEnum, auto
from typing import NamedTuple


class Doubt(StrEnum):
    """docs/crash-record.md lists the codes."""

    NO_HEADER = auto()
    NO_BEGINNING = auto()
    NO_CAUSE = auto()
    NO_END = auto()
    NO_END_MARKER = auto()
    TOO_LONG = auto()
    LONG_LINE = auto()
    DROPPED_LINES = auto()
    MIXED_FRAMES = auto()
    MIXED_REGISTERS = auto()
    MIXED_TASKS = auto()
    NO_FUNCTION = auto()
    GUESSED_FUNCTION = auto()
    NO_CALLER = auto()
    NO_SYMBOL = auto()
    BORROWED_TITLE = auto()
    UNDECODABLE = auto()
    REPAIRED = auto()
    RESPELT = auto()
    DAMAGED_HEADER = auto()
    DAMAGED_NAME = auto()
    DAMAGED_FRAME = auto()
    UNREADABLE = auto()
    NO_DEBUG_INFO = auto()


_DAMAGED = "The console's text is damaged"
_OTHER_CPU = "Another CPU printed"
_SENTENCES = {
    Doubt.NO_HEADER: "The beginning of the report is missing, or is of an unknown kind.",
    Doubt.NO_BEGINNING: "The beginning of the report is missing.",
    Doubt.NO_CAUSE: "The crash that caused this panic is not in the log.",
    Doubt.NO_END: "The report stops before its end.",
    Doubt.NO_END_MARKER: "Only the end marker is missing. "
    "If kdump was set up, the machine went down here.",
    Doubt.TOO_LONG: "The report was cut: it is too long, or too many others were printed at once.",
    Doubt.LONG_LINE: "A line was too long, and has lost its middle.",
    Doubt.DROPPED_LINES: "The kernel dropped messages in the middle of the report.",
    Doubt.MIXED_FRAMES: f"{_OTHER_CPU} a stack at the same time, "
    "and some frames could be of either.",
    Doubt.MIXED_REGISTERS: f"{_OTHER_CPU} registers at the same time, "
    "and some here could be its own.",
    Doubt.MIXED_TASKS: f"{_OTHER_CPU} the same crash at once, "
    "and the task and CPU could be its own.",
    Doubt.NO_FUNCTION: "The report names no function to blame.",
    Doubt.GUESSED_FUNCTION: "No reliable frame was printed, so {} is a guess.",
    Doubt.NO_CALLER: "No caller of {} was printed, so the title may name a helper.",
    Doubt.NO_SYMBOL: "The crash is at 0x{}, which has no symbol: {} is only a caller.",
    Doubt.BORROWED_TITLE: "It has no stack, "
    "and is titled as another report from the same source line or task.",
    Doubt.UNDECODABLE: f"{_DAMAGED}, so names may be misspelt and frames missing.",
    Doubt.REPAIRED: f"{_DAMAGED}; lines that were a few characters off were repaired.",
    Doubt.RESPELT: "{} was read as {}.",
    Doubt.DAMAGED_HEADER: f"{_DAMAGED}, and the title may have the wrong symptom.",
    Doubt.DAMAGED_NAME: f"{_DAMAGED}, and the title's function may be misspelt.",
    Doubt.DAMAGED_FRAME: f"{_DAMAGED}, and the title may name a caller of the right function.",
    Doubt.UNREADABLE: "oopswatch could not read this report ({}); it is shown raw.",
    Doubt.NO_DEBUG_INFO: "Symbols were not used: {}.",
}

DAMAGE = frozenset(doubt for doubt, sentence in _SENTENCES.items() if _DAMAGED in sentence)
"""The doubts that say that any of a report's text may be misspelt."""


class Problem(NamedTuple):
    """A doubt, with the particulars that its sentence names."""

    doubt: Doubt
    particulars: tuple[str, ...] = ()

    def __str__(self) -> str:
        return _SENTENCES[self.doubt].format(*self.particulars)


def doubts_behind(sentences: Iterable[str]) -> tuple[Doubt, ...]:
    """The codes of a record that was written before there were any."""
    patterns = {
        doubt: ".*".join(map(re.escape, each.split("{}"))) for doubt, each in _SENTENCES.items()
    }
    return tuple(
        next((code for code, each in patterns.items() if re.fullmatch(each, said)), Doubt.NO_END)
        for said in sentences
    )
