"""The one cost function. The greedy pass and the beam search both decide by it."""

from collections.abc import Container, Iterable, Mapping
from itertools import pairwise
from math import inf

from msgspec import Struct

from oopswatch.kernel import limits
from oopswatch.kernel.lex.token import Details, Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.schema import Oops, StackStart, UnknownFamily
from oopswatch.kernel.untangle.automaton import State
from oopswatch.kernel.untangle.calls import CallModel, call_key
from oopswatch.kernel.untangle.dump import Dump

STARTS_AN_INCIDENT = frozenset({shapes.HEAD, shapes.WARN, shapes.BUG_AT, shapes.FAULT})
"""The headers that need no other before them."""

_TASK_KEYS = ("cpu", "comm")
_HOPELESS = 10.0
_MAX_TWIN_FRAMES = 4
"""Two stacks that agree this far are one stack printed twice. More agreement tells no more."""
_MAX_LINES_WAITED = 100
"""A longer wait costs no more."""


class Arrival(Struct, frozen=True, gc=False):
    """A token, with what the episode knew when it came."""

    token: Token
    at: int
    """Its index in the episode."""
    latest_crash: int
    """The index of the token that began the latest crash before it."""
    is_echo: bool
    """Whether it shows registers that the episode has shown before."""


class Offer(Struct, frozen=True, gc=False):
    """The terms on which a dump would take a token."""

    cost: float
    """For a frame, `CostModel.frame_cost` comes on top."""
    state: State | None
    """Where it leads. None if the token is the dump's, but no part of its grammar."""


class CostModel:
    """Prices each way of placing a token, as a sum of the weights of its features."""

    def __init__(self, calls: CallModel, known_calls: Container[int]) -> None:
        """`known_calls` holds the `call_key` of calls seen in earlier, clean stacks."""
        self.weights = calls.weights
        self._calls = calls
        self._known_calls = known_calls

    def unowned(self, token: Token) -> float:
        """The cost of no open dump taking the token."""
        shape = token.shape
        if shape.is_commonplace:
            return self.weights.unowned_commonplace
        if shape is shapes.RULE or token.header or isinstance(shape, shapes.SideDumpStart):
            return self.weights.unowned_opening
        return self.weights.unowned_other

    def offer(self, dump: Dump, arrival: Arrival) -> Offer | None:
        """The cost of giving the token to the dump, or None if it cannot be the dump's."""
        token = arrival.token
        cost, state = inf, None
        if step := dump.state.steps[token.shape]:
            cost, state = step.cost + self._mismatch(dump, arrival), step.state
            if arrival.is_echo and step.cost and dump.last == dump.origin.start:
                cost += self.weights.old_registers_after_header
        if token.caller and (not step or step.cost) and _prints_inside(dump, arrival):
            inside = self.unowned(token) + self.weights.same_caller
            if inside < cost:
                cost, state = inside, None
        return Offer(cost, state) if cost < _HOPELESS else None

    def frame_cost(self, dump: Dump, token: Token, open_dumps: Iterable[Dump]) -> float:
        """The cost of a frame's function being the next of the dump's stack.

        It needs the kernel map, so it is asked for only when there is a choice to make.
        """
        weights, frame, name = self.weights, token.frame, token.function
        if not (frame and name):
            return 0.0
        if not frame.reliable:
            # Stale return addresses on a stack are mostly from its own functions. An address at a
            # function's very start or end is a mere pointer.
            is_own = name in dump.stack or name == dump.origin.function
            return weights.stale_own_frame * (is_own and frame.offset not in (0, frame.size))
        call, longer = (dump.previous, name), (*dump.stack, name)
        stacks = [each.stack for each in open_dumps if name in each.stack]
        was_seen = any(call in pairwise(stack) for stack in stacks) or (
            bool(self._known_calls) and call_key(*call) in self._known_calls
        )
        cost = self._calls.cost(dump, frame, name, was_seen)
        if any(stack[: len(longer)] == longer for stack in stacks):
            cost += weights.twin_frame * min(len(dump.stack), _MAX_TWIN_FRAMES)
        return cost

    def _mismatch(self, dump: Dump, arrival: Arrival) -> float:
        """The features of who printed the token, and when."""
        weights, token = self.weights, arrival.token
        if not is_within_reach(dump, token, arrival.at):
            return inf
        opens_report = isinstance(token.shape, shapes.Cut) or token.shape in STARTS_AN_INCIDENT
        if opens_report and dump.has_paused_before(token):
            return inf
        cost = 0.0
        if waited := arrival.at - dump.last - 1:
            cost = weights.switch + weights.line_waited * min(waited, _MAX_LINES_WAITED)
        if token.caller != dump.caller and token.caller and dump.caller:
            # An exception can move a task's output to its CPU's id, but never to another task's.
            if token.caller[0] == dump.caller[0] or dump.ended:
                return inf
            cost += weights.caller_changed
        then, now = dump.uptime_s, token.uptime_s
        if then is not None and now is not None and now <= then:
            cost += weights.clock_still if now == then else weights.clock_backwards
        if dump.missing_bytes and token.shape is not shapes.BYTES:
            cost += weights.code_left_unfinished
        if dump.ended:
            cost += self._after_the_end(dump, arrival)
        return cost if token.frame else cost + self._disagreement(dump, token)

    def _after_the_end(self, dump: Dump, arrival: Arrival) -> float:
        weights, shape, cost = self.weights, arrival.token.shape, 0.0
        if (isinstance(shape, shapes.TraceEntry) or shape.is_reprinted) and dump.state.is_final:
            cost = weights.line_waited_for_tail * (arrival.at - dump.last - 1)
        if shape.is_reprinted and isinstance(dump.origin.family, Oops):
            return cost + weights.new_registers_after_oops * (not arrival.is_echo)
        return cost + weights.overtaken * is_overtaken(dump, arrival)

    def _disagreement(self, dump: Dump, token: Token) -> float:
        """The features of what the token says, against what the dump has said."""
        weights, origin, details = self.weights, dump.origin, token.details
        if token.shape is shapes.BYTES:
            return self._code_piece(dump, token)
        if token.shape is shapes.IP and token.function and origin.function and not dump.stack:
            is_same = token.function == origin.function
            return weights.same_function if is_same else weights.other_function
        if token.shape in shapes.OF_OWN_TASK:
            cost = self._task_cost(dump, details)
            return min(cost, 0.0) if origin.family.spans_tasks else cost
        if details.is_trap is not None and len(dump.stack) == 1 and not dump.ended:
            is_expected = details.is_trap == (origin.family.stack_start is StackStart.TRAP)
            return weights.expected_instruction if is_expected else weights.unexpected_instruction
        return (
            self._value_cost(dump, details.values) if details.values and not token.header else 0.0
        )

    def _task_cost(self, dump: Dump, details: Details) -> float:
        """The CPU and the command count beside the PID, since every idle task has PID 0."""
        weights, stated, cost = self.weights, dump.origin.token.details.values, 0.0
        if details.pid and dump.pid:
            if details.pid != dump.pid:
                return weights.other_pid
            cost = weights.same_pid
        agree = [
            details.values[key] == stated[key]
            for key in _TASK_KEYS
            if key in details.values and key in stated
        ]
        if agree:
            cost += weights.same_cpu_or_comm if all(agree) else weights.other_cpu_or_comm
        return cost

    def _value_cost(self, dump: Dump, values: Mapping[str, str]) -> float:
        weights, stated = self.weights, dump.origin.token.details.values
        if "work_function" in values and dump.task.is_worker is not None:
            is_due = dump.task.is_worker and not dump.task.announced
            return weights.expected_workqueue if is_due else weights.unexpected_workqueue
        if "syscall" in values:
            is_own = self._calls.ran_system_call(dump.stack, int(values["syscall"], 16))
            return weights.own_system_call * is_own
        if "fault_address" in values and "fault_address" in stated:
            is_same = values["fault_address"] == stated["fault_address"]
            return weights.same_address if is_same else weights.other_address
        return 0.0

    def _code_piece(self, dump: Dump, token: Token) -> float:
        if dump.origin.family.prints_numbers:
            return self.weights.bytes_as_numbers
        if token.details.byte_count > dump.missing_bytes:
            return inf
        return self.weights.indented_code * token.text.startswith(" ")


def is_within_reach(dump: Dump, token: Token, index: int) -> bool:
    """Whether the dump could still be printing, by distance in lines and in time."""
    then, now = dump.uptime_s, token.uptime_s
    reach = limits.REACH_ENDED if dump.ended else limits.REACH_UNFINISHED
    if dump.last == dump.origin.start and dump.is_unproven:
        reach = limits.REACH_UNPROVEN
        if isinstance(dump.origin.family, UnknownFamily) and now is not None:
            is_prompt = then is not None and abs(now - then) <= limits.MAX_PAUSE_UNPROVEN_S
            return is_prompt and index - dump.last <= reach
    elif index - dump.last == 1:
        return True
    in_time = then is None or now is None or abs(now - then) <= limits.MAX_PAUSE_S
    return in_time and index - dump.last <= reach


def is_overtaken(dump: Dump, arrival: Arrival) -> bool:
    """Whether the dump was whole when another crash began, and has no usual use for the token."""
    was_whole = dump.done_at is not None and dump.done_at < arrival.latest_crash
    return was_whole and not arrival.token.shape.is_tail


def _prints_inside(dump: Dump, arrival: Arrival) -> bool:
    """Whether the dump's own task printed the token in the middle of its report."""
    token, shape = arrival.token, arrival.token.shape
    if token.caller != dump.caller or dump.ended or token.header:
        return False
    if isinstance(shape, shapes.SideDumpStart | shapes.Cut) or shape is shapes.BLANK:
        return False
    is_near = arrival.at - dump.last < limits.REACH_SAME_CALLER
    return is_near and is_within_reach(dump, token, arrival.at)
