"""The few lines of source around a fault."""

import re
from collections.abc import Callable
from typing import NamedTuple

from oopswatch.kernel import FAULT_LABEL, Crash, Frame, name_of

CONTEXT_LINES = 3
"""Before the fault's line, and after it."""

MAX_LINE_CHARS = 200

FileAt = Callable[[str, str], str | None]
"""A git tree: given a revision and a path, the file's text, or None."""

_PLACE = re.compile(r"(?:\./)?(.+):(\d{1,9})")
_TAGGED = re.compile(r"(\d+\.\d+)(?:\.0|(\.\d+))(-rc\d+)?")
_DESCRIBED = re.compile(r".+-g([0-9a-f]{7,40})|.+-(next-\d{8})")


class Snippet(NamedTuple):
    """Lines of one source file."""

    file: str
    line: int
    """The number of the fault's."""
    lines: dict[int, str]
    origin: str
    """`debuginfod`, or the revision of the tree."""


def fault_of(crash: Crash) -> Frame | None:
    """The line that the kernel named, else the blamed function's, else where the CPU faulted."""
    faulting = [
        each for trace in crash.traces if trace.label == FAULT_LABEL for each in trace.frames
    ]
    frames = [each for each in (*faulting, *crash.frames) if each.reliable and not each.doubtful]
    if named := _PLACE.fullmatch(crash.source_line or ""):
        module = crash.faulting_frame.module if crash.faulting_frame else None
        return Frame(crash.function or "", module=module, file=named[1], line=int(named[2]))
    blamed = [each for each in frames if name_of(each.function) == crash.function]
    return next((each for each in (*blamed[:1], *faulting) if each.file and each.line), None)


def revision_of(release: str | None) -> str | None:
    """The tag or commit that a release names exactly. A near one would show the wrong line."""
    if tagged := _TAGGED.fullmatch(release or ""):
        return "v" + "".join(tagged.groups(""))
    described = _DESCRIBED.fullmatch(release or "")
    return (described[1] or described[2]) if described else None


def from_tree(crash: Crash, fault: Frame, file_at: FileAt) -> Snippet | None:
    """The fault's lines in a git tree, which has none of a module that was built outside it."""
    revision, file = revision_of(crash.kernel), fault.file or ""
    if not revision or fault.module in crash.out_of_tree or file.startswith(("/", "..")):
        return None
    return cut(file_at(revision, file) or "", fault, revision)


def cut(text: str, fault: Frame, origin: str) -> Snippet | None:
    """The lines around the fault in its file's text, if that is long enough."""
    lines, line = text.removesuffix("\n").split("\n"), fault.line or 0
    if not (text and fault.file and 0 < line <= len(lines)):
        return None
    numbers = range(max(1, line - CONTEXT_LINES), min(len(lines), line + CONTEXT_LINES) + 1)
    shown = {each: lines[each - 1].expandtabs().rstrip()[:MAX_LINE_CHARS] for each in numbers}
    return Snippet(fault.file, line, shown, origin)
