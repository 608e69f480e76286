"""How likely a frame is to be the next of a stack: the features that share out frames."""

from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from zlib import crc32

from oopswatch.kernel.crash import Frame
from oopswatch.kernel.linux import functions
from oopswatch.kernel.linux.schema import Family, Tables
from oopswatch.kernel.untangle.dump import Dump
from oopswatch.kernel.untangle.weights import Weights
from oopswatch.kernelmap import Call, Function, KernelMap, Linkage, source_name

_CACHED = 4096


class CallModel:
    """Prices a frame by the kernel map, by the functions' names and by what its dump has said."""

    def __init__(self, tables: Tables, weights: Weights, kernel_map: KernelMap) -> None:
        self.weights = weights
        self._map = kernel_map
        self._reporters = {
            family: functions.matcher(f"^(?:{family.reporters})")
            for family in tables.families
            if family.reporters
        }
        self._printed_by = lru_cache(_CACHED)(self._families_printed_by)
        self._pair_cost = lru_cache(_CACHED)(self._price_pair)
        self._folders = lru_cache(_CACHED)(self._folders_of)

    def cost(self, dump: Dump, frame: Frame, name: str, was_seen: bool) -> float:
        """The cost of the frame, whose plain name is given, being the dump's next.

        `was_seen` says that another stack shows this function calling the dump's latest.
        """
        weights = self.weights
        if not frame.reliable:
            # Stale return addresses on a stack are mostly from its own functions. An address at a
            # function's very start or end is a mere pointer.
            is_own = name in dump.stack or name == dump.origin.function
            return weights.stale_own_frame * (is_own and frame.offset not in (0, frame.size))
        cost = self._reporter_cost(dump, name)
        if dump.previous:
            cost += self._pair_cost(dump.previous, name, was_seen)
            cost += self._module_cost(dump.module, frame.module)
        if not dump.in_later_trace:
            cost += self._task_cost(dump, name) + self._stack_cost(dump.stack, name)
        return cost

    def _price_pair(self, callee: str, caller: str, was_seen: bool) -> float:
        """The features of two functions as neighbours."""
        weights = self.weights
        if callee == caller:
            cost = weights.bottom_twice if functions.is_bottom(callee) else weights.function_twice
            return cost + weights.seen_call_in_map * was_seen
        if functions.enters_interrupt(callee):
            return weights.interrupted + weights.seen_call * was_seen
        cost = self._layer_cost(callee, caller)
        inner, outer = self._map.function(callee), self._map.function(caller)
        if _wraps(caller, callee):
            return cost + weights.wrapper
        if call := self._map.call(caller, callee):
            cost += self._call_cost(call, inner) + weights.seen_call_in_map * was_seen
            return cost + weights.call_nearby * (_nearness(inner, outer) > 1)
        cost += self._name_cost(callee, caller) + weights.seen_call * was_seen
        cost += weights.past_bottom * functions.is_bottom(callee)
        if inner and outer:
            is_reversed = self._map.call(callee, caller) is not None
            return cost + self._no_call_cost(inner, outer) + weights.reversed_call * is_reversed
        if inner:
            return cost + weights.unknown_caller
        return cost + (weights.unknown_callee if outer else weights.both_unknown)

    def _call_cost(self, call: Call, callee: Function | None) -> float:
        """The more functions could stand in the callee's or caller's place, the less it tells."""
        weights = self.weights
        cost = weights.callee_count * call.callees
        cost += weights.hidden_frame * call.hidden_frames
        if call.rivals is not None:
            return cost + weights.pointer_call + weights.pointer_rivals * call.rivals
        popularity = callee.popularity if callee else 0
        return cost + weights.named_call + weights.callee_popularity * popularity

    def _no_call_cost(self, callee: Function, caller: Function) -> float:
        """The map shows no call. It misses more of those by pointer, and of popular functions."""
        weights = self.weights
        cost = (
            weights.no_call_far,
            weights.no_call_same_area,
            weights.no_call_same_folder,
            weights.no_call_same_file,
        )[_nearness(callee, caller)]
        cost += weights.no_call_never_named * (not callee.popularity and not callee.slots)
        cost += weights.no_call_static * (
            callee.linkage is Linkage.STATIC and _nearness(callee, caller) < 2
        )
        return cost + weights.no_call_popularity * callee.popularity

    def _name_cost(self, callee: str, caller: str) -> float:
        inner, outer = _words(callee), _words(caller)
        cost = self.weights.same_prefix * (inner[0] == outer[0])
        shared = {word for word in inner[inner[0] == outer[0] :] if len(word) > 2} & {*outer}
        return cost + self.weights.shared_word * min(len(shared), 2)

    def _layer_cost(self, callee: str, caller: str) -> float:
        weights = self.weights
        inner, outer = functions.layer_of(callee), functions.layer_of(caller)
        if outer < inner:
            # The kernel itself also reads files and sends on sockets.
            return weights.reenters_vfs if inner == 1 else weights.layer_backwards
        if outer > inner + 1:
            return weights.layer_skipped * min(outer - inner - 1, 2)
        if inner > 1:
            return weights.next_layer
        is_reporter = self._printed_by(callee) or functions.prints_stack(callee)
        return weights.reporter_above_other_code * bool(
            self._printed_by(caller) and not is_reporter
        )

    def _module_cost(self, callee: str | None, caller: str | None) -> float:
        weights = self.weights
        if callee and caller:
            return weights.same_module if callee == caller else weights.other_module
        return weights.module_boundary * (callee != caller)

    def _task_cost(self, dump: Dump, name: str) -> float:
        """The features of what the lines above the call trace lead one to expect."""
        weights = self.weights
        cost = weights.announced_function * (name in dump.task.announced and name not in dump.stack)
        if dump.task.is_worker:
            return cost + weights.system_call_of_worker * functions.serves_user(name)
        if dump.task.is_worker is False:
            return cost + weights.work_of_other_task * functions.runs_work(name)
        return cost

    def _stack_cost(self, stack: tuple[str, ...], name: str) -> float:
        """The features of the frames before the latest."""
        weights = self.weights
        if stack == (name,):
            return weights.repeats_program_counter
        earlier = stack[:-1]
        if name in earlier:
            return weights.repeated_function
        folders = self._folders(name)
        is_familiar = any(not folders.isdisjoint(self._folders(each)) for each in earlier[-6:])
        cost = weights.familiar_folder * is_familiar
        if earlier and self._map.call(name, earlier[-1]):
            cost += weights.calls_earlier_frame
        return cost

    def _reporter_cost(self, dump: Dump, name: str) -> float:
        """The features of the functions that print a dump, which are at the top of its stack."""
        weights, family, previous = self.weights, dump.origin.family, dump.previous
        if functions.saves_stack(name):
            is_stored = dump.in_later_trace
            return weights.expected_stack_saver if is_stored else weights.unexpected_stack_saver
        if functions.prints_stack(name):
            at_top = not previous or (name != previous and functions.prints_stack(previous))
            is_expected = at_top and not dump.in_later_trace
            return weights.expected_stack_printer if is_expected else weights.unexpected_reporter
        if families := self._printed_by(name):
            if family in families:
                return weights.expected_reporter
            return weights.unexpected_reporter * (not family.is_panic)
        if dump.in_later_trace:
            return weights.stored_trace_without_saver * (not previous)
        return self._below_reporters(dump, name) if family.calls_dump_stack else 0.0

    def _below_reporters(self, dump: Dump, name: str) -> float:
        weights, previous, culprit = self.weights, dump.previous, dump.origin.function
        if not previous or functions.prints_stack(previous):
            return weights.missing_reporter
        if not functions.is_machinery(previous):
            return 0.0
        if not culprit or culprit in dump.stack:
            return weights.below_machinery
        if name == culprit:
            return weights.reaches_culprit
        return weights.machinery_goes_on if functions.is_machinery(name) else weights.passes_culprit

    def _families_printed_by(self, name: str) -> frozenset[Family]:
        return frozenset(family for family, prints in self._reporters.items() if prints(name))

    def _folders_of(self, name: str) -> frozenset[str]:
        function = self._map.function(name)
        return (
            frozenset(path.rpartition("/")[0] for path in function.files)
            if function
            else frozenset()
        )


@lru_cache(_CACHED)
def call_key(callee: str, caller: str) -> int:
    """A call, in a form small enough to keep with a checkpoint."""
    return crc32(f"{callee} {caller}".encode())


class Precedent(IntEnum):
    """What the other stacks that are being printed show of a frame as a dump's next."""

    NONE = 0
    CALL = 1
    """One has the frame's function calling the dump's latest."""
    STACK = 2
    """One is the same as the dump's would be, from the top to this frame."""


def precedent_for(function: str | None, dump: Dump, dumps: Iterable[Dump]) -> Precedent:
    """What the dumps' stacks show of the function as the next of this one's."""
    found = Precedent.NONE
    for other in dumps:
        if function in other.stack:
            if other.stack[: len(dump.stack) + 1] == (*dump.stack, function) and dump.stack:
                return Precedent.STACK
            if (dump.previous, function) in pairwise(other.stack):
                found = Precedent.CALL
    return found


def _wraps(caller: str, callee: str) -> bool:
    """Whether a macro generated both from one function, as `__x64_sys_read` and `__do_sys_read`."""
    return source_name(caller) == source_name(callee)


def _nearness(one: Function | None, other: Function | None) -> int:
    """3 for the same file, 2 for the same folder, 1 for an area such as drivers/usb, else 0."""
    if not (one and other):
        return 0
    for nearness, place in enumerate((str, _folder, _area)):
        if not set(map(place, one.files)).isdisjoint(map(place, other.files)):
            return 3 - nearness
    return 0


def _folder(path: str) -> str:
    return path.rpartition("/")[0]


def _area(path: str) -> str:
    top, second, *_ = f"{path}/".split("/")
    return f"{top}/{second}" if top in ("drivers", "arch") else top


def _words(name: str) -> list[str]:
    """The words of a function's name. The first names the subsystem."""
    return name.lstrip("_").removeprefix("do_").split("_")
