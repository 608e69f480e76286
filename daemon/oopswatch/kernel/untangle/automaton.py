"""The weighted automaton of a grammar, built as far as the input needs it."""

import heapq
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import chain, count
from math import inf

from msgspec import Struct

from oopswatch.kernel.linux.grammar import ODD_COST, Choice, Grammar, Repeat, Series
from oopswatch.kernel.linux.shapes import Shape


class _Node(Struct, eq=False, gc=False):
    """A point in a grammar: the line that it takes, if any, and the ways past it.

    There are thousands, and they are never freed, so they are hidden from the garbage collector.
    """

    shape: Shape | None = None
    exits: tuple[tuple[int, float, "_Node"], ...] = ()
    """How many lines are missing by that way, what else it costs, and where it leads."""
    shapes_ahead: frozenset[Shape] = frozenset()
    can_end: bool = True
    """Whether there is a way to the end on which no line is missing."""


_Nodes = frozenset[tuple[_Node, float]]
"""Points at which a dump may be, each with how much less likely it is than the best."""

_Way = tuple[_Node, float, int]
"""A node that takes a line or ends the grammar, the cost of getting there, and the lines missed."""


class Step(Struct, frozen=True):
    """What taking a line of some shape costs, and where it leads."""

    cost: float
    state: "State"


class _Steps(dict[Shape, Step | None]):
    def __init__(self, compute: Callable[[Shape], Step | None]) -> None:
        self._compute = compute

    def __missing__(self, shape: Shape) -> Step | None:
        step = self[shape] = self._compute(shape)
        return step


class State:
    """Where a dump is in its grammar.

    It may be at several points at once, as after `RIP:`, whose architecture the next line tells.
    """

    def __init__(self, nodes: _Nodes, states: dict[_Nodes, "State"]) -> None:
        self._nodes = nodes
        self._states = states
        self._search = _cheapest_first(nodes)
        self._found: list[_Way] = []
        self.steps = _Steps(self._step)
        """Index it with a shape: None if no line of that shape can still come."""

    @cached_property
    def is_final(self) -> bool:
        """Whether the dump may end here with nothing missing."""
        if not any(node.can_end for node, _ in self._nodes):
            return False
        for node, cost, missing in self._ways():
            if not node.exits or cost > _MAX_GAP_COST:
                return not node.exits and not missing
        return False

    @cached_property
    def cost_to_finish(self) -> float:
        """How surprising it is if no more lines come."""
        return next(cost for node, cost, _ in self._ways() if not node.exits)

    def _step(self, shape: Shape) -> Step | None:
        if not any(shape in node.shapes_ahead for node, _ in self._nodes):
            return None
        ways: list[tuple[_Node, float]] = []
        limit = inf
        for node, cost, _ in self._ways():
            if cost > limit:
                break
            if node.shape is shape:
                ways.append((node.exits[0][2], cost))
                limit = ways[0][1] + ODD_COST + 1e-9
        best = ways[0][1]
        nodes = frozenset((node, round(cost - best, 1)) for node, cost in ways)
        if nodes not in self._states:
            self._states[nodes] = State(nodes, self._states)
        return Step(best, self._states[nodes])

    def _ways(self) -> Iterator[_Way]:
        """The ways ahead, cheapest first. The search goes on from where it last stopped."""
        return chain(self._found, self._further())

    def _further(self) -> Iterator[_Way]:
        for way in self._search:
            self._found.append(way)
            yield way


@cache
def start_of(grammar: Grammar) -> State:
    """The state before the grammar's first line."""
    return State(frozenset({(_build(grammar, _Node()), 0.0)}), {})


def _build(grammar: Grammar, after: _Node) -> _Node:
    if isinstance(grammar, Choice) and len(grammar.parts) == 1:
        return _build(grammar.parts[0], after)
    if isinstance(grammar, Series):
        for part in reversed(grammar.parts):
            after = _build(part, after)
        return after
    node = _Node()
    if isinstance(grammar, Shape):
        node.shape, node.exits = grammar, ((1, 0.0, after),)
    elif isinstance(grammar, Choice):
        node.exits = tuple([(0, 0.0, _build(part, after)) for part in grammar.parts])
    elif isinstance(grammar, Repeat):
        node.shapes_ahead = _union(after.shapes_ahead, _shapes_in(grammar))
        node.can_end = after.can_end
        node.exits = (0, 0.0, _build(grammar.part, node)), (0, 0.0, after)
    else:
        node.exits = ((0, grammar.cost, after),)
    node.shapes_ahead = _union(after.shapes_ahead, _shapes_in(grammar))
    node.can_end = not node.shape and any(onward.can_end for _, _, onward in node.exits)
    return node


@cache
def _union(first: frozenset[Shape], second: frozenset[Shape]) -> frozenset[Shape]:
    """Cached, so that the thousands of nodes share a few sets."""
    return first if second <= first else first | second


@cache
def _shapes_in(grammar: Grammar) -> frozenset[Shape]:
    if isinstance(grammar, Series | Choice):
        return frozenset().union(*map(_shapes_in, grammar.parts))
    if isinstance(grammar, Repeat):
        return _shapes_in(grammar.part)
    return frozenset({grammar} if isinstance(grammar, Shape) else ())


_MAX_GAP_COST = 6.0
_GAP_COSTS = (0.0, *(min(_MAX_GAP_COST, 2.7 + 0.3 * missing) for missing in range(1, 1000)))
"""By the number of missing lines. They are lost in runs, so a long gap costs little more."""


def _cheapest_first(starts: _Nodes) -> Iterator[_Way]:
    """Dijkstra's search for each way ahead."""
    order = count()
    queue = sorted((cost, 0, next(order), cost, node) for node, cost in starts)
    seen: set[_Node] = set()
    while queue:
        cost, missing, _, penalty, first = heapq.heappop(queue)
        equally_cheap = [first]
        for node in equally_cheap:
            if node in seen:
                continue
            seen.add(node)
            for lost, more, onward in node.exits:
                if not (lost or more):
                    equally_cheap.append(onward)
                elif onward not in seen:
                    total = _GAP_COSTS[missing + lost] + penalty + more
                    heapq.heappush(
                        queue, (total, missing + lost, next(order), penalty + more, onward)
                    )
            if node.shape or not node.exits:
                yield node, cost, missing
