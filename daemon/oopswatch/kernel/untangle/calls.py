"""Which function plausibly calls which: the features that share out frames."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from zlib import crc32

from oopswatch.kernel.crash import Frame
from oopswatch.kernel.linux import functions
from oopswatch.kernel.linux.schema import Family, Tables
from oopswatch.kernel.untangle.dump import Dump
from oopswatch.kernel.untangle.weights import Weights
from oopswatch.kernelmap import KernelMap

_CACHED = 4096
_MAX_DEPTH = 10


class CallModel:
    """Prices a frame as the next of a dump's stack, going by the functions' names."""

    def __init__(self, tables: Tables, weights: Weights, kernel_map: KernelMap) -> None:
        self.kernel_map = kernel_map
        self.weights = weights
        self._reporters = {
            family: functions.matcher(f"^(?:{family.reporters})")
            for family in tables.families
            if family.reporters
        }
        self._printed_by = lru_cache(_CACHED)(self._families_printed_by)
        self._pair_cost = lru_cache(_CACHED)(self._order_cost)

    def cost(self, dump: Dump, frame: Frame, name: str) -> float:
        """The cost of the frame, whose plain name is given, being the dump's next."""
        weights = self.weights
        if not frame.reliable:
            # Stale return addresses on a stack are mostly from its own functions. An address at a
            # function's very start or end is a mere pointer.
            is_own = name in dump.stack or name == dump.origin.function
            return weights.stale_own_frame * (is_own and frame.offset not in (0, frame.size))
        cost = self._family_cost(dump, name) + self._pair_cost(dump.previous, name)
        if not dump.in_later_trace:
            # A symbolised trace names a function once for each level of inlining.
            if name != dump.previous and name in dump.stack[1:]:
                cost += weights.repeated_function
            else:
                cost += weights.stack_depth * min(len(dump.stack), _MAX_DEPTH)
        return cost + weights.same_module if dump.module and dump.module == frame.module else cost

    def _family_cost(self, dump: Dump, name: str) -> float:
        """The features of the functions that print a dump, which are at the top of its stack."""
        weights, family, previous = self.weights, dump.origin.family, dump.previous
        if functions.saves_stack(name):
            is_stored = dump.in_later_trace
            return weights.expected_reporter if is_stored else weights.unexpected_stack_saver
        if functions.prints_stack(name):
            at_top = not previous or (name != previous and functions.prints_stack(previous))
            is_expected = at_top and not dump.in_later_trace
            return weights.expected_reporter if is_expected else weights.unexpected_reporter
        if families := self._printed_by(name):
            if family in families:
                return weights.expected_reporter
            return weights.unexpected_reporter * (not family.is_panic)
        if dump.in_later_trace:
            return weights.stored_trace_without_saver * (not previous)
        return self._below_reporters(dump, name) if family.calls_dump_stack else 0.0

    def _below_reporters(self, dump: Dump, name: str) -> float:
        weights, previous, culprit = self.weights, dump.previous, dump.origin.function
        if not culprit or culprit in dump.stack:
            return weights.missing_reporter * (not previous or functions.prints_stack(previous))
        if name == culprit:
            return weights.reaches_culprit
        was_machinery = not previous or functions.is_machinery(previous)
        return weights.passes_culprit * (was_machinery and not functions.is_machinery(name))

    def _families_printed_by(self, name: str) -> frozenset[Family]:
        return frozenset(family for family, prints in self._reporters.items() if prints(name))

    def _order_cost(self, callee: str, caller: str) -> float:
        weights = self.weights
        if not callee:
            return 0.0
        if callee == caller:
            return weights.bottom_twice * functions.is_bottom(callee)
        inner, outer = functions.layer_of(callee), functions.layer_of(caller)
        if outer < inner:
            # The kernel itself also reads files and sends on sockets.
            return weights.reenters_vfs if inner == 1 else weights.layer_backwards
        if outer > inner:
            return weights.layer_skipped * min(outer - inner - 1, 2)
        if self._printed_by(caller) and not (
            self._printed_by(callee) or functions.prints_stack(callee)
        ):
            return weights.reporter_above_other_code
        inner_words, outer_words = _words(callee), _words(caller)
        if inner_words[:1] == outer_words[:1]:
            return weights.same_subsystem
        shares_word = any(len(word) > 3 and word in outer_words for word in inner_words)
        return weights.shared_word * shares_word


@lru_cache(_CACHED)
def call_key(callee: str, caller: str) -> int:
    """A call, in a form small enough to keep with a checkpoint."""
    return crc32(f"{callee} {caller}".encode())


def callees_of(function: str | None, dumps: Iterable[Dump]) -> list[str]:
    """What the function is seen to call in the dumps' stacks."""
    return [
        callee
        for dump in dumps
        if function in dump.stack
        for callee, caller in pairwise(dump.stack)
        if caller == function
    ]


def _words(name: str) -> list[str]:
    """The words of a function's name. The first names the subsystem."""
    return name.lstrip("_").removeprefix("do_").split("_")
