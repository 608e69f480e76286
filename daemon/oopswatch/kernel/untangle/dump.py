"""A dump in the middle of being printed, and what taking a token does to it."""

from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.limits import MAX_PAUSE_BEFORE_CRASH_S
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import plain_name
from oopswatch.kernel.linux.schema import Family, Header
from oopswatch.kernel.untangle.automaton import State, start_of

_MAX_STACK = 64
"""Frames kept as evidence. Tangles are decided near the top of a stack."""

_STACK_ENTRIES = frozenset({shapes.FRAME, shapes.BOTTOM, shapes.IP})
_TASK_DETAILS = frozenset({shapes.TASK_DETAIL, shapes.LINK})


@dataclass(frozen=True, eq=False, slots=True)
class Origin:
    """How a dump began. It is the same in every reading of a tangle."""

    start: int
    """The index of its first token in the episode."""
    token: Token = field(repr=False)
    family: Family
    header: Header | None = None
    name: str = ""
    """What a side dump is called."""
    parent: "Origin | None" = None
    """The crash whose incident this dump is part of."""
    function: str | None = None
    """The function that its header names."""
    is_headless: bool = False
    """Whether it was first seen somewhere in its middle."""

    @property
    def root(self) -> "Origin":
        """The dump that its incident began with."""
        return self.parent or self

    @property
    def likeness(self) -> object:
        """Equal for dumps whose first lines say the same, apart from the CPU and the task."""
        address = self.token.details.values.get("fault_address")
        return (self.header, self.function, address) if self.header else self


class Task(Struct, frozen=True, gc=False):
    """What a dump's lines above its call trace say of the task that was running."""

    pid: str | None = None
    is_worker: bool | None = None
    """Whether it serves a workqueue. None until it has been named."""
    announced: tuple[str, ...] = ()
    """Functions that its stack should hold: the work item's, and that of the link register."""
    offset: int | None = None
    """That of the program counter in its function."""

    def after(self, token: Token) -> "Task":
        """The task, once the dump has also printed this line."""
        is_worker, announced = self.is_worker, self.announced
        values = token.details.values
        if function := token.function or plain_name(values.get("work_function", "")):
            announced = (*announced[-1:], function)
        if "comm" in values:
            is_worker, announced = values["comm"].startswith("kworker"), ()
        elif "work_function" in values:
            is_worker = True
        return Task(self.pid or token.details.pid, is_worker, announced, self.offset)


class Dump(Struct, frozen=True, gc=False):
    """Immutable, so that rival readings can share it."""

    origin: Origin
    state: State
    ended: bool
    """It has been complete once; a tail may still follow."""
    done_at: int | None
    """The index at which it had first ended and shown a stack."""
    caller: str | None
    task: Task
    stack: tuple[str, ...]
    """The function at the program counter, then those of the first call trace."""
    previous: str
    """The latest function of the trace that it is printing."""
    module: str | None
    """That function's module."""
    in_later_trace: bool
    missing_bytes: int
    """How many bytes its unfinished `Code:` line lacks."""
    uptime_s: float | None
    last: int
    """The index of its latest token."""

    @property
    def pid(self) -> str | None:
        """The PID of its task, once it has named one."""
        return self.task.pid

    @property
    def is_unproven(self) -> bool:
        """Whether all it has is a line that anybody might have printed."""
        header = self.origin.header
        is_alone = self.last == self.origin.start
        return is_alone and header is not None and (header.needs_body or header.is_custom)

    def has_paused_before(self, header: Token) -> bool:
        """Whether it had been silent for too long to overlap with a crash that starts here."""
        then, now = self.uptime_s, header.uptime_s
        return then is not None and now is not None and now - then > MAX_PAUSE_BEFORE_CRASH_S


def begin(origin: Origin) -> Dump:
    """The dump that has only its first token."""
    token, state = origin.token, start_of(origin.family.grammar)
    dump = Dump(
        origin=origin,
        state=state,
        ended=state.is_final,
        done_at=None,
        caller=token.caller,
        task=Task(token.details.pid if origin.header else None),
        stack=(),
        previous="",
        module=None,
        in_later_trace=False,
        missing_bytes=0,
        uptime_s=token.uptime_s,
        last=origin.start,
    )
    step = state.steps[token.shape] if origin.is_headless else None
    return advance(dump, step.state, token, origin.start) if step else dump


def advance(dump: Dump, state: State, token: Token, index: int) -> Dump:
    """The dump once it has taken a token that leads to `state`."""
    shape, ended, done, task = token.shape, dump.ended, dump.done_at, dump.task
    stack, previous, module = dump.stack, dump.previous, dump.module
    later, missing = dump.in_later_trace, dump.missing_bytes
    if shape in _STACK_ENTRIES:
        if function := token.function:
            frame = token.frame or token.details.symbol
            previous, module = function, frame.module if frame else None
            if not stack or task.offset is not None:
                is_counter = frame and shape is shapes.IP and not stack
                task = replace(task, offset=frame.offset if frame and is_counter else None)
            if not (later or ended) and len(stack) < _MAX_STACK:
                stack = (*stack, function)
    elif isinstance(shape, shapes.TaskLine) or shape in _TASK_DETAILS:
        task = task.after(token)
    elif isinstance(shape, shapes.TraceHeading):
        # The first call trace goes on from the program counter.
        if later or shape is not shapes.TRACE:
            previous, module = "", None
        later = shape is shapes.LOCK_LABEL or (shape is shapes.LABEL and bool(stack))
    if missing or shape is shapes.CODE_START:
        missing = _missing_bytes(missing, token)
    if state.is_final:
        ended, done = True, done or (index if previous else None)
    caller, now = token.caller or dump.caller, token.uptime_s or dump.uptime_s
    return Dump(
        dump.origin, state, ended, done, caller, task,
        stack, previous, module, later, missing, now, index,
    )  # fmt: skip


def _missing_bytes(before: int, token: Token) -> int:
    wanted = {shapes.CODE_START: shapes.CODE_BYTES, shapes.BYTES: before}.get(token.shape, 0)
    return max(0, wanted - token.details.byte_count)
