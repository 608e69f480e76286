"""The call traces in a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from oopswatch.kernel.describe.report import Report
from oopswatch.kernel.events.crash import Frame
from oopswatch.kernel.lex.frames import bare_address
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.linux.schema import StackStart

_LABELS = frozenset({shapes.LABEL, shapes.LOCK_LABEL, shapes.SLAB_TRACK, shapes.LAST_BRANCH})
_PLACES = frozenset({shapes.IP, shapes.CONTEXT, shapes.LINK, shapes.ADDRESS})
_HEADINGS = frozenset({shapes.HUNG, shapes.RCU, shapes.OTHER_CPU})
_HEADING = lazy_regex(
    r"\w+ likely (?:owned|last held) by task .*\d|RCU grace-period kthread"
    r"|NMI backtrace for cpu \d+$"
)
"""In a sentence that says whose stack is next."""
_STARTS_A_STACK = frozenset({shapes.TASK, shapes.TASK_STATE})
_STRUCTURE = _LABELS | _PLACES | _HEADINGS | _STARTS_A_STACK | {shapes.TRACE, shapes.END}


@dataclass(slots=True)
class Stack:
    """One call trace."""

    label: str
    is_call_trace: bool
    """As opposed to one that was stored earlier, or a lone frame in a sentence."""
    has_bottom: bool = False
    frames: list[Frame] = field(default_factory=list)
    path: list[Frame] = field(default_factory=list)
    """What can be blamed: the reliable, real frames, and the program counters among them."""
    counter: Frame | None = None
    """The program counter in the registers before it, if that has a symbol."""
    link: Frame | None = None
    """The return address in those registers. Often it is stale."""
    cpu: str | None = None
    interrupted: int | None = None
    """Where in `path` the first program counter is that stands among the frames."""


def stacks_in(report: Report) -> list[Stack]:
    """In the order printed."""
    return [
        stack
        for number, tokens in enumerate(report.dumps)
        for stack in _stacks(tokens, number, report.doubtful)
        if stack.frames or stack.path or stack.link
    ]


def first_call_trace(report: Report, stacks: Sequence[Stack]) -> Stack | None:
    """The crash's own stack. A sanitizer that prints no `Call Trace:` puts it first."""
    printed = [stack for stack in stacks if stack.frames]
    candidates = [stack for stack in printed if stack.is_call_trace] or printed
    if report.origin.family.stack_start is StackStart.FIRST_LINE:
        candidates = printed
    return candidates[0] if candidates else None


def _stacks(tokens: Sequence[Token], dump: int, doubtful: frozenset[int]) -> Iterator[Stack]:
    title = _label(tokens[0].text) if dump else "call trace"
    stack = Stack("", False)
    for token in tokens:
        shape = token.shape
        if isinstance(shape, shapes.TraceEntry):
            # Old arm kernels put no heading over a trace.
            if shape is shapes.FRAME and stack.has_bottom and token.details.callee:
                yield stack
                stack = Stack(title, True)
            stack.has_bottom |= shape is shapes.BOTTOM
            _add_frame(stack, token, doubtful)
        elif shape not in _STRUCTURE:
            continue
        elif shape is shapes.END and stack.frames:
            break  # An oops goes on with the registers of the first oops, whichever that was.
        elif shape in _PLACES:
            _add_place(stack, token)
        elif shape in _LABELS:
            yield stack
            stack = Stack(_label(token.text), False)
        elif shape in _STARTS_A_STACK or (
            shape is shapes.TRACE and (stack.frames or not stack.is_call_trace)
        ):
            yield stack
            stack = Stack(title, True, cpu=token.details.values.get("cpu"))
        elif shape in _HEADINGS and (found := _HEADING.search(token.text)):
            title = _label(found[0])
    yield stack


def _add_place(stack: Stack, token: Token) -> None:
    """A program counter, a link register, or an address that has no symbol."""
    shape, symbol = token.shape, token.details.symbol
    if shape is shapes.ADDRESS:
        if (address := bare_address(token.text)) not in (None, "0x0"):
            stack.frames.append(Frame(str(address), reliable=False))
    elif shape is shapes.LINK:
        stack.link = stack.link or (None if stack.frames else symbol)
    elif symbol and not symbol.inline:
        if not stack.frames:
            stack.counter = stack.counter or symbol
        elif shape is shapes.IP and not stack.has_bottom and symbol != stack.counter:
            # An interrupt or an exception came in here, and the frames below are its callers.
            stack.interrupted = stack.interrupted or len(stack.path)
            stack.frames.append(symbol)
        stack.path.append(symbol)


def _add_frame(stack: Stack, token: Token, doubtful: frozenset[int]) -> None:
    frame, callee = token.frame, token.details.callee
    if frame is None:
        return
    is_misnamed = False
    if callee:
        for frames in (stack.frames, stack.path):
            if not frames or frames[-1].function != callee.function:
                frames.append(callee)
        # After a call that never returns, the return address is the start of the next function.
        is_misnamed = frame.offset == 0 and token.shape is shapes.FRAME
    if frame.reliable and not (frame.inline or is_misnamed):
        stack.path.append(frame)
    stack.frames.append(replace(frame, doubtful=True) if token.offset in doubtful else frame)


def _label(text: str) -> str:
    return text.strip().rstrip(":")[:120]
