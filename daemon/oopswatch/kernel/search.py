"""The cheapest reading of a tangle, found with hindsight by a beam search."""

from collections.abc import Container, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from oopswatch.kernel.calls import call_cost
from oopswatch.kernel.dump import Dump, Origin, advance, begin
from oopswatch.kernel.grammars import Grammar
from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import FRAMES, Shape
from oopswatch.kernel.untangle import (
    DUMP_ONLY,
    HEADLESS_COST,
    admit,
    begin_headless,
    cost_of_nobody,
    options,
)

BEAM_WIDTH = 40
BEAM_DEPTH = 12.0
"""How many readings are kept, and how far behind the best one may fall."""

DOUBT_MARGIN = 2.4
"""A reading this close to the best could as well be the true one."""

_FEW_FUNCTIONS = 18

_SWITCH_COST = 0.1
"""A CPU tends to print a few lines in a row."""


class Reading(NamedTuple):
    """Who printed what."""

    owners: Sequence[Dump | None]
    """For each record, its dump as it was after taking it."""
    doubtful: frozenset[int] = frozenset()
    """The records that a close rival gives to another dump."""
    in_doubt: frozenset[Origin] = frozenset()
    """The dumps whose stack a close rival reads differently."""


class _Step(NamedTuple):
    before: "_Step | None"
    at: int
    dump: Dump


class _Path(NamedTuple):
    cost: float
    dumps: tuple[Dump, ...]
    closed: tuple[Dump, ...]
    trail: _Step | None


_cost = attrgetter("cost")


def search(
    records: Sequence[Record], first: Sequence[Dump | None], known: Container[int]
) -> Reading:
    """Improve on `first`, the greedy reading. The dumps that began with a header there stay,
    so hindsight never changes which crashes there are, only which lines they have."""
    beam = [_Path(0.0, (), (), None)]
    for index, (record, owner) in enumerate(zip(records, first, strict=True)):
        if owner and owner.origin.start == index and owner.origin.grammar is not Grammar.HEADLESS:
            dump = begin(owner.origin, record)
            beam = [_open(path, dump, record, 0.0) for path in beam]
        elif owner or record.shape > Shape.NAME:
            headless = Origin(index, Grammar.HEADLESS) if record.shape in DUMP_ONLY else None
            beam = _prune(
                [new for path in beam for new in _extend(path, record, index, headless, known)]
            )
    best, *rivals = sorted(
        (path._replace(cost=path.cost + _left_open(path)) for path in beam), key=_cost
    )
    # Each guess about who calls whom can be wrong, so more functions need a clearer lead.
    functions = {name for stack in _stacks(best).values() for name in stack}
    margin = DOUBT_MARGIN * max(1.0, len(functions) / _FEW_FUNCTIONS)
    close = [path for path in rivals if path.cost - best.cost < margin]
    return _compare(best, close, len(records))


def _extend(
    path: _Path, record: Record, index: int, headless: Origin | None, known: Container[int]
) -> Iterator[_Path]:
    cost, dumps, closed, trail = path
    found = options(dumps, record, index)
    for extra, slot, place in found:
        dump = dumps[slot]
        if record.shape in FRAMES:
            extra += call_cost(dump, record, dumps, known)
        if trail and trail.dump.origin is not dump.origin:
            extra += _SWITCH_COST
        if place:
            dump = advance(dump, place, record, index)
        changed = (*dumps[:slot], dump, *dumps[slot + 1 :])
        yield _Path(cost + extra, changed, closed, _Step(trail, index, dump))
    if not headless:
        yield _Path(cost + cost_of_nobody(record), dumps, closed, trail)
    elif all(option[0] > 1.0 for option in found):
        yield _open(path, begin_headless(headless, record), record, HEADLESS_COST)


def _open(path: _Path, dump: Dump, record: Record, cost: float) -> _Path:
    dumps = tuple(admit(path.dumps, dump, record))
    closed = (*path.closed, *(each for each in path.dumps if each not in dumps))
    return _Path(path.cost + cost, dumps, closed, _Step(path.trail, dump.last, dump))


def _prune(paths: list[_Path]) -> list[_Path]:
    """The best few, and of those that will go on alike only the best."""
    paths.sort(key=_cost)
    limit = paths[0].cost + BEAM_DEPTH
    if len(paths) == 1 or paths[1].cost > limit:
        return paths[:1]
    kept: dict[object, _Path] = {}
    for path in paths:
        if path.cost > limit or len(kept) == BEAM_WIDTH:
            break
        future = (*(dump[:-1] for dump in path.dumps), *(dump.stack for dump in path.closed))
        kept.setdefault(future, path)
    return list(kept.values())


def _left_open(path: _Path) -> float:
    return sum(dump.place.cost_to_finish for dump in (*path.dumps, *path.closed))


def _compare(best: _Path, rivals: list[_Path], size: int) -> Reading:
    owners, stacks = _owners(best, size), _stacks(best)
    doubtful: set[int] = set()
    in_doubt: set[Origin] = set()
    for rival in rivals:
        differing = {
            origin for origin, stack in _stacks(rival).items() if stacks.get(origin, stack) != stack
        }
        in_doubt |= differing
        for index, (ours, theirs) in enumerate(zip(owners, _owners(rival, size), strict=True)):
            if (
                ours
                and ours.origin in differing
                and (not theirs or theirs.origin is not ours.origin)
            ):
                doubtful.add(index)
    return Reading(owners, frozenset(doubtful), frozenset(in_doubt))


def _stacks(path: _Path) -> dict[Origin, tuple[str, ...]]:
    return {dump.origin: dump.stack for dump in (*path.dumps, *path.closed)}


def _owners(path: _Path, size: int) -> list[Dump | None]:
    owners: list[Dump | None] = [None] * size
    step = path.trail
    while step:
        owners[step.at] = step.dump
        step = step.before
    return owners
