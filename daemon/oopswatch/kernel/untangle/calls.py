"""How likely a frame is to be the next of a stack: the features that share out frames."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import lru_cache
from posixpath import dirname
from zlib import crc32

from oopswatch.kernel.events.crash import Frame
from oopswatch.kernel.linux import functions
from oopswatch.kernel.linux.schema import Family, Formats, Panic, StackStart
from oopswatch.kernel.untangle.dump import Dump
from oopswatch.kernel.untangle.weights import Weights
from oopswatch.kernelmap import Call, Function, KernelMap, source_name

_CACHED = 4096
_POPULAR = 5
_UBIQUITOUS = 11
"""The popularity of a function with at least 16 callers, and with at least 1,024."""


class _Distance(IntEnum):
    SAME_FILE = 0
    SAME_FOLDER = 1
    SAME_AREA = 2
    """Such as fs/ or drivers/usb/."""
    FAR = 3


class CallModel:
    """Prices a frame by the kernel map, by the functions' names and by what its dump has said."""

    def __init__(self, formats: Formats, weights: Weights, kernel_map: KernelMap) -> None:
        self.weights = weights
        self._map = kernel_map
        self._reporters = {
            family: functions.matcher(f"^(?:{family.reporters})")
            for family in formats.families
            if family.reporters
        }
        self._printed_by = lru_cache(_CACHED)(self._families_printed_by)
        self._pair_cost = lru_cache(_CACHED)(self._price_pair)

    def cost(self, dump: Dump, frame: Frame, name: str, was_seen: bool) -> float:
        """The cost of a reliable frame, whose plain name is given, being the dump's next.

        `was_seen` says that another stack shows this function calling the dump's latest.
        """
        cost = self._reporter_cost(dump, name)
        if dump.previous:
            cost += self._pair_cost(dump.previous, name, was_seen)
            cost += self._module_cost(dump.module, frame.module)
        if not dump.in_later_trace:
            cost += self._task_cost(dump, name) + self._stack_cost(dump.stack, name)
            # Where the first frame is the program counter again, it has that very offset.
            if (
                dump.stack == (name,)
                and frame.offset
                and dump.task.offset not in (None, frame.offset)
            ):
                cost += self.weights.other_offset
        return cost

    def ran_system_call(self, stack: Sequence[str], number: int) -> bool:
        """Whether the stack holds the entry point of the system call with this number."""
        entry = self._map.system_call(number)
        return any(source_name(name) == entry for name in stack)

    def _price_pair(self, callee: str, caller: str, was_seen: bool) -> float:
        """The features of two functions as neighbours."""
        weights = self.weights
        if callee == caller:
            cost = weights.bottom_twice if functions.is_bottom(callee) else weights.function_twice
            return cost + weights.seen_known_call * was_seen
        if functions.enters_interrupt(callee):
            # Anything may have been interrupted.
            return weights.seen_call * was_seen
        cost = self._layer_cost(callee, caller)
        if source_name(caller) == source_name(callee):
            return cost + weights.generated_wrapper
        inner, outer = self._map.function(callee), self._map.function(caller)
        if call := self._map.call(caller, callee):
            return cost + self._call_cost(call, inner, outer) + weights.seen_known_call * was_seen
        cost += weights.seen_call * was_seen + weights.past_bottom * functions.is_bottom(callee)
        same_prefix, shared_words = _name_likeness(callee, caller)
        if inner and outer:
            cost += weights.reversed_call * (self._map.call(callee, caller) is not None)
            return cost + self._no_call_cost(inner, outer, shared_words)
        cost += weights.one_unknown if inner or outer else weights.both_unknown
        return cost + weights.same_prefix * same_prefix + weights.shared_word * shared_words

    def _call_cost(self, call: Call, callee: Function | None, caller: Function | None) -> float:
        """The map shows a call. The more others it shows for either function, the less it tells."""
        weights = self.weights
        cost = weights.hidden_frame * call.hidden_frames + weights.callee_count * call.callees
        cost += weights.call_nearby * (_distance(callee, caller) <= _Distance.SAME_FOLDER)
        if call.rivals is not None:
            return cost + weights.pointer_call + weights.pointer_rivals * call.rivals
        callers = callee.popularity if callee else 0
        return cost + weights.named_call + weights.caller_count * callers

    def _no_call_cost(self, callee: Function, caller: Function, shared_words: int) -> float:
        """The map has both functions, and shows no call."""
        weights = self.weights
        # Popular helpers such as kmalloc and kfree are near and alike without calling each other,
        # and a callback that ends in the most popular ones leaves no frame to link them by.
        if (
            min(callee.popularity, caller.popularity) >= _POPULAR
            or callee.popularity >= _UBIQUITOUS
        ):
            return weights.no_call_of_helper
        by_distance = (
            weights.no_call_same_file,
            weights.no_call_same_folder,
            weights.no_call_same_area,
            weights.no_call_far,
        )
        is_never_named = not (callee.popularity or callee.slots)
        cost = by_distance[_distance(callee, caller)]
        cost += weights.no_call_shared_word * shared_words
        return cost + weights.callee_never_named * is_never_named

    def _layer_cost(self, callee: str, caller: str) -> float:
        """The features of the functions that every system call and work item passes through."""
        weights = self.weights
        inner, outer = functions.layer_of(callee), functions.layer_of(caller)
        if outer < inner:
            # The kernel itself also reads files and sends on sockets.
            return weights.reenters_vfs if inner == 1 else weights.layer_backwards
        if outer > inner + 1:
            return weights.layer_skipped * min(outer - inner - 1, 2)
        if inner > 1:
            is_mixed = functions.serves_user(callee) and not functions.serves_user(caller)
            is_thread = is_mixed and not functions.is_bottom(caller)
            return weights.thread_below_system_call if is_thread else weights.next_layer
        is_reporter = self._printed_by(callee) or functions.prints_stack(callee)
        is_misplaced = bool(self._printed_by(caller)) and not is_reporter
        return weights.reporter_above_other_code * is_misplaced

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
        """The features of a function that the stack already holds."""
        weights = self.weights
        if stack == (name,):
            return weights.repeats_program_counter
        return weights.repeated_function * (name in stack[:-1])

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
            return weights.unexpected_reporter * (not isinstance(family, Panic))
        if dump.in_later_trace:
            return weights.stored_trace_without_saver * (not previous)
        return (
            self._below_reporters(dump, name)
            if family.stack_start is StackStart.DUMP_STACK
            else 0.0
        )

    def _below_reporters(self, dump: Dump, name: str) -> float:
        weights, previous, culprit = self.weights, dump.previous, dump.origin.function
        if not previous or functions.prints_stack(previous):
            return weights.missing_reporter
        if not culprit or culprit in dump.stack or not functions.is_machinery(previous):
            return 0.0
        if name == culprit:
            return weights.reaches_culprit
        return weights.machinery_goes_on if functions.is_machinery(name) else weights.passes_culprit

    def _families_printed_by(self, name: str) -> frozenset[Family]:
        return frozenset(family for family, prints in self._reporters.items() if prints(name))


@lru_cache(_CACHED)
def call_key(callee: str, caller: str) -> int:
    """A call, in a form small enough to keep with a checkpoint."""
    return crc32(f"{callee} {caller}".encode())


def _distance(one: Function | None, other: Function | None) -> _Distance:
    """How close in the source tree two functions are."""
    places: tuple[Callable[[str], str], ...] = (str, dirname, _area)
    for distance, place in zip(_Distance, places, strict=False):
        if one and other and not set(map(place, one.files)).isdisjoint(map(place, other.files)):
            return distance
    return _Distance.FAR


def _area(path: str) -> str:
    top, second, *_ = f"{path}/".split("/")
    return f"{top}/{second}" if top in ("drivers", "arch") else top


def _name_likeness(one: str, other: str) -> tuple[bool, int]:
    """Whether two names start with the same word, and how many more they share, up to two."""
    ours, theirs = _words(one), _words(other)
    same_prefix = ours[0] == theirs[0]
    shared = {word for word in ours[same_prefix:] if len(word) > 2}.intersection(theirs)
    return same_prefix, min(len(shared), 2)


def _words(name: str) -> list[str]:
    """The words of a function's name. The first names the subsystem."""
    return name.lstrip("_").removeprefix("do_").split("_")
