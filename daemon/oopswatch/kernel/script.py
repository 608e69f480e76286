"""A small language for the order in which a dump prints its lines, and its automaton.

Unlike a regular expression, a script forgives: a line that comes too early is accepted at a cost
that grows with what was left out. Untangling is the search for the cheapest reading.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from oopswatch.kernel.shapes import Shape

_ODD_COST = 1.5


@dataclass(frozen=True)
class _Sequence:
    parts: tuple["Script", ...]


@dataclass(frozen=True)
class _Choice:
    parts: tuple["Script", ...]


@dataclass(frozen=True)
class _Repeat:
    part: "Script"


@dataclass(frozen=True)
class _Surprise:
    cost: float


Script = Shape | _Sequence | _Choice | _Repeat | _Surprise


def seq(*parts: Script) -> Script:
    """Each in turn."""
    return _Sequence(parts)


def either(*parts: Script) -> Script:
    """One of them."""
    return _Choice(parts)


def many(*parts: Script) -> Script:
    """Any of them, any number of times."""
    return _Repeat(either(*parts))


def opt(*parts: Script) -> Script:
    """Each in turn, or nothing."""
    return either(seq(*parts), seq())


def odd(*parts: Script) -> Script:
    """Each in turn, as the less likely of some alternatives."""
    return seq(_Surprise(_ODD_COST), *parts)


def rare(*parts: Script) -> Script:
    """Like `opt`, but most kernels do not print it."""
    return opt(odd(*parts))


def usual(*parts: Script) -> Script:
    """Like `opt`, but most kernels print it."""
    return either(seq(*parts), _Surprise(1.0))


class _Node:
    """A point in a script: the line it takes, if any, and the ways past it."""

    def __init__(self, takes: tuple[Shape, "_Node"] | None = None) -> None:
        self.takes = takes
        self.exits: list[tuple[int, float, _Node]] = []
        """How many lines are missing by that way, what else it costs, and where it leads."""


_Handicaps = frozenset[tuple[_Node, float]]


class Place:
    """Where a dump is in its script. It may be at several points, as after `RIP:`, whose
    architecture only the next line tells. What can follow is worked out when first needed."""

    def __init__(self, nodes: _Handicaps, known: dict[_Handicaps, "Place"]) -> None:
        self._nodes = nodes
        self._known = known

    @cached_property
    def steps(self) -> dict[Shape, tuple[float, "Place"]]:
        """For each shape that can still come: how surprising it is, and where it leads."""
        ways: dict[Shape, list[tuple[_Node, float]]] = {}
        for node, cost, _ in self._ahead:
            if node.takes:
                ways.setdefault(node.takes[0], []).append((node.takes[1], cost))
        return {shape: self._step(found) for shape, found in ways.items()}

    @cached_property
    def finished(self) -> bool:
        """Whether the dump may end here with nothing missing."""
        return any(not node.exits and not missing for node, _, missing in self._ahead)

    @cached_property
    def cost_to_finish(self) -> float:
        """How surprising it is if no more lines come."""
        return next(cost for node, cost, _ in self._ahead if not node.exits)

    @cached_property
    def _ahead(self) -> list[tuple[_Node, float, int]]:
        return [way for way in _reachable(self._nodes) if way[0].takes or not way[0].exits]

    def _step(self, ways: list[tuple[_Node, float]]) -> tuple[float, "Place"]:
        best = ways[0][1]
        nodes = frozenset(
            (node, round(cost - best, 1)) for node, cost in ways if cost - best <= _ODD_COST
        )
        if nodes not in self._known:
            self._known[nodes] = Place(nodes, self._known)
        return best, self._known[nodes]


def compile_script(script: Script) -> Place:
    """The place before the script's first line."""
    return Place(frozenset({(_build(script, _Node()), 0.0)}), {})


def _build(script: Script, after: _Node) -> _Node:
    if isinstance(script, _Sequence):
        for part in reversed(script.parts):
            after = _build(part, after)
        return after
    node = _Node()
    if isinstance(script, Shape):
        node.takes, node.exits = (script, after), [(1, 0.0, after)]
    elif isinstance(script, _Choice):
        node.exits = [(0, 0.0, _build(part, after)) for part in script.parts]
    elif isinstance(script, _Repeat):
        node.exits = [(0, 0.0, _build(script.part, node)), (0, 0.0, after)]
    else:
        node.exits = [(0, script.cost, after)]
    return node


def _reachable(starts: _Handicaps) -> Iterator[tuple[_Node, float, int]]:
    """Each node ahead, cheapest first, with its cost and the lines missing on the way there."""
    order = count()
    queue = sorted((cost, 0, next(order), cost, node) for node, cost in starts)
    seen: set[_Node] = set()
    while queue:
        cost, missing, _, surprise, node = heapq.heappop(queue)
        if node not in seen:
            seen.add(node)
            yield node, cost, missing
            for lost, more, onward in node.exits:
                if onward not in seen:
                    total = _gap_cost(missing + lost) + surprise + more
                    entry = (total, missing + lost, next(order), surprise + more, onward)
                    heapq.heappush(queue, entry)


def _gap_cost(missing: int) -> float:
    """Lost lines come in runs, so a long gap is not much less likely than a short one."""
    return min(6.0, 2.7 + 0.3 * missing) if missing else 0.0
