"""The call traces in a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from oopswatch.kernel.crash import Frame
from oopswatch.kernel.frames import arm_callee, find_symbol
from oopswatch.kernel.gather import Report
from oopswatch.kernel.grammars import Grammar
from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import FRAMES, Shape

_LABELS = frozenset({Shape.LABEL, Shape.LOCK_LABEL, Shape.SLAB_TRACK, Shape.LAST_BRANCH})
_STARTS_A_STACK = frozenset({Shape.TASK, Shape.TASK_STATE})


@dataclass
class Stack:
    """One call trace."""

    label: str
    is_call_trace: bool
    """As opposed to one that was stored earlier, or a lone frame in a sentence."""
    has_bottom: bool = False
    frames: list[Frame] = field(default_factory=list)
    path: list[Frame] = field(default_factory=list)
    """What can be blamed: the reliable, real frames, and the program counters among them."""


def stacks_in(report: Report) -> list[Stack]:
    """In the order printed."""
    return [
        stack
        for number, records in enumerate(report.dumps)
        for stack in _stacks(records, number, report.doubtful)
        if stack.frames or stack.path
    ]


def first_call_trace(report: Report, stacks: Sequence[Stack]) -> Stack | None:
    """The crash's own stack. A sanitizer that prints no `Call Trace:` puts it first."""
    printed = [stack for stack in stacks if stack.frames]
    candidates = [stack for stack in printed if stack.is_call_trace] or printed
    if report.origin.grammar is Grammar.SANITIZER:
        candidates = printed
    return candidates[0] if candidates else None


def _stacks(records: Sequence[Record], dump: int, doubtful: frozenset[int]) -> Iterator[Stack]:
    title = _label(records[0].text) if dump else "call trace"
    stack = Stack("", False)
    for record in records:
        shape = record.shape
        if shape in FRAMES:
            # Old arm kernels put no heading over a trace.
            if shape is Shape.FRAME and stack.has_bottom and " from " in record.text:
                yield stack
                stack = Stack(title, True)
            stack.has_bottom |= shape is Shape.BOTTOM
            _add_frame(stack, record, doubtful)
        elif shape is Shape.IP or shape is Shape.CONTEXT:
            if (symbol := find_symbol(record.text)) and not symbol.inline:
                stack.path.append(symbol)
        elif shape in _LABELS:
            yield stack
            stack = Stack(_label(record.text), False)
        elif shape in _STARTS_A_STACK or (
            shape is Shape.TRACE and (stack.frames or not stack.is_call_trace)
        ):
            yield stack
            stack = Stack(title, True)
    yield stack


def _add_frame(stack: Stack, record: Record, doubtful: frozenset[int]) -> None:
    frame = record.frame
    if frame is None:
        return
    callee = arm_callee(record.text)
    if callee and not stack.frames:
        stack.frames.append(callee)
    if callee and callee.function not in (each.function for each in stack.path[-1:]):
        stack.path.append(callee)
    # After a call that never returns, the return address is the start of the next function.
    is_misnamed = callee is not None and frame.offset == 0 and record.shape is Shape.FRAME
    if frame.reliable and not frame.inline and not is_misnamed:
        stack.path.append(frame)
    stack.frames.append(replace(frame, doubtful=True) if id(record) in doubtful else frame)


def _label(text: str) -> str:
    return text.strip().rstrip(":")[:120]
