"""The cheapest reading of a tangle, found with hindsight by a beam search."""

from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from oopswatch.kernel.calls import call_cost, repeated_call_cost
from oopswatch.kernel.dump import Dump, Origin, advance, begin
from oopswatch.kernel.evidence import is_overtaken
from oopswatch.kernel.grammars import Grammar
from oopswatch.kernel.limits import MAX_OPEN_DUMPS
from oopswatch.kernel.record import Record
from oopswatch.kernel.shapes import Shape
from oopswatch.kernel.untangle import (
    COMMONPLACE,
    DUMP_ONLY,
    admit,
    begin_headless,
    by_cost,
    cost_of_nobody,
    options,
)

BEAM_WIDTH = 40
BEAM_DEPTH = 9.0
"""How many readings are kept, and how far behind the best one may fall."""

_MIN_WIDTH = 6
_EFFORT = 3000
"""Paths times lines: a long tangle gets a narrower beam."""

DOUBT_MARGIN = 2.4
"""A reading this close to the best could as well be the true one."""

_LOST_RIVAL = 1.0
_FEW_FUNCTIONS = 18

_WANTED = 2.5
"""A line fits a dump that takes it this cheaply. Then no unlikely owner is tried for it."""

_LONG_GAP = 3.5
"""What a grammar charges for three missing lines."""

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


class _Offer(NamedTuple):
    cost: float
    dump: Dump
    """As it would be after taking the record."""
    fits: bool
    """Whether it expects the record, whatever function that names."""
    far_fetched: bool
    """If so, it is not even tried while the record fits another dump."""


_cost = attrgetter("cost")


def search(
    records: Sequence[Record], first: Sequence[Dump | None], tangle: range, known: Container[int]
) -> Reading:
    """Improve on `first`, the greedy reading, within `tangle`. The dumps that began with a header
    there stay, so hindsight never changes which crashes there are, only which lines they have."""
    beam = [_Path(0.0, (), (), None)]
    crowded: set[Origin] = set()
    telling = [index for index in tangle if _is_telling(records[index], first[index])]
    width = max(_MIN_WIDTH, min(BEAM_WIDTH, _EFFORT // max(1, len(telling))))
    for index in telling:
        record, owner = records[index], first[index]
        if owner and owner.origin.start == index and owner.origin.grammar is not Grammar.HEADLESS:
            dump = begin(owner.origin, record)
            beam = [_open(path, dump, record, 0.0) for path in beam]
        else:
            choices = _Choices(record, index, known)
            beam = choices.best_paths(beam, width)
            crowded |= choices.lost_rivals
    best, *rivals = sorted(
        (path._replace(cost=path.cost + _left_open(path)) for path in beam), key=_cost
    )
    # Each guess about who calls whom can be wrong, so more functions need a clearer lead.
    functions = {name for stack in _stacks(best).values() for name in stack}
    margin = DOUBT_MARGIN * max(1.0, len(functions) / _FEW_FUNCTIONS)
    close = [path for path in rivals if path.cost - best.cost < margin]
    owners = _owners(best, tangle.stop)
    doubtful, in_doubt = _differences(best, close, owners)
    _share_out_guesses(records, owners, tangle)
    return Reading(owners, doubtful, in_doubt | crowded)


def _is_telling(record: Record, owner: Dump | None) -> bool:
    """`?` frames fit any trace: searching over them would only fill the beam with ties."""
    return record.shape is not Shape.GUESS and (owner is not None or record.shape > Shape.NAME)


def _share_out_guesses(records: Sequence[Record], owners: list[Dump | None], tangle: range) -> None:
    latest: dict[Origin, Dump] = {}
    for index in tangle:
        record = records[index]
        if record.frame and record.shape is Shape.GUESS:
            dumps = list(latest.values())[-MAX_OPEN_DUMPS:]
            ranked = [
                (cost + call_cost(dumps[slot], record.frame), slot, place)
                for cost, slot, place in options(dumps, record, index)
                if cost < cost_of_nobody(record)
            ]
            if ranked:
                _, slot, place = min(ranked, key=by_cost)
                owners[index] = advance(dumps[slot], place or dumps[slot].place, record, index)
        if dump := owners[index]:
            latest[dump.origin] = dump


class _Choices:
    """What one record can do to a beam. Its paths share most of their dumps, so each dump is
    asked once, and a path is built only if it is good enough to keep."""

    def __init__(self, record: Record, index: int, known: Container[int]) -> None:
        self._record = record
        self._index = index
        self._known = known
        self._cost_of_nobody = cost_of_nobody(record)
        self.lost_rivals: set[Origin] = set()
        """The dumps that wanted the record, if a close reading of it did not fit in the beam."""
        self._offers: dict[int, _Offer | None] = {}

    def best_paths(self, beam: list[_Path], width: int) -> list[_Path]:
        """The best few, and of those that will go on alike only the best."""
        moves = sorted((move for path in beam for move in self._moves(path)), key=by_cost)
        limit = moves[0][0] + BEAM_DEPTH
        kept: dict[object, _Path] = {}
        for cost, path, slot, dump in moves:
            if cost > limit:
                break
            if len(kept) == width:
                if cost - moves[0][0] < _LOST_RIVAL and self._record.frame:
                    self.lost_rivals = {
                        offer.dump.origin for offer in self._offers.values() if offer
                    }
                break
            new = self._make(cost, path, slot, dump)
            kept.setdefault(_future(new) if len(moves) > 1 else None, new)
        return list(kept.values())

    def _moves(self, path: _Path) -> Iterator[tuple[float, _Path, int | None, Dump | None]]:
        record, asked = self._record, self._offers
        latest = path.trail and path.trail.dump.origin
        offers = [asked[id(dump)] if id(dump) in asked else self._ask(dump) for dump in path.dumps]
        wanted = any(offer and offer.fits for offer in offers)
        for slot, offer in enumerate(offers):
            if offer and not (wanted and offer.far_fetched):
                dump = path.dumps[slot]
                cost = path.cost + offer.cost + _SWITCH_COST * (dump.origin is not latest)
                if record.frame:
                    cost += repeated_call_cost(dump, record.frame, path.dumps, self._known)
                yield cost, path, slot, offer.dump
        if not wanted or record.shape in COMMONPLACE:
            yield path.cost + self._cost_of_nobody, path, None, None

    def _ask(self, dump: Dump) -> _Offer | None:
        record, offer = self._record, None
        if found := options([dump], record, self._index):
            cost, _, place = min(found, key=by_cost)
            skips_lines = place is not None and dump.place.steps[record.shape][0] >= _LONG_GAP
            far_fetched = skips_lines or is_overtaken(dump, record)
            offer = _Offer(
                cost + (call_cost(dump, record.frame) if record.frame else 0.0),
                advance(dump, place, record, self._index) if place else dump,
                fits=cost <= _WANTED and not far_fetched,
                far_fetched=far_fetched,
            )
        self._offers[id(dump)] = offer
        return offer

    def _make(self, cost: float, path: _Path, slot: int | None, dump: Dump | None) -> _Path:
        if dump and slot is not None:
            dumps = (*path.dumps[:slot], dump, *path.dumps[slot + 1 :])
            return _Path(cost, dumps, path.closed, _Step(path.trail, self._index, dump))
        if self._record.shape in DUMP_ONLY:
            return _open(path, self._headless, self._record, cost - path.cost)
        return path._replace(cost=cost)

    @cached_property
    def _headless(self) -> Dump:
        return begin_headless(Origin(self._index, Grammar.HEADLESS), self._record)


def _future(path: _Path) -> object:
    """Equal for paths that give the crashes the same stacks so far, and will go on much alike."""
    return (
        *[
            (dump.origin, dump.place, dump.pid, dump.previous, dump.code_bytes)
            for dump in path.dumps
        ],
        *[dump.stack for dump in (*path.dumps, *path.closed) if dump.origin.header],
    )


def _open(path: _Path, dump: Dump, record: Record, cost: float) -> _Path:
    dumps = tuple(admit(path.dumps, dump, record))
    closed = (*path.closed, *(each for each in path.dumps if each not in dumps))
    return _Path(path.cost + cost, dumps, closed, _Step(path.trail, dump.last, dump))


def _left_open(path: _Path) -> float:
    return sum(dump.place.cost_to_finish for dump in (*path.dumps, *path.closed))


def _differences(
    best: _Path, rivals: list[_Path], owners: Sequence[Dump | None]
) -> tuple[frozenset[int], frozenset[Origin]]:
    stacks, size = _stacks(best), len(owners)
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
    return frozenset(doubtful), frozenset(in_doubt)


def _stacks(path: _Path) -> dict[Origin, tuple[str, ...]]:
    return {dump.origin: dump.stack for dump in (*path.dumps, *path.closed)}


def _owners(path: _Path, size: int) -> list[Dump | None]:
    owners: list[Dump | None] = [None] * size
    step = path.trail
    while step:
        owners[step.at] = step.dump
        step = step.before
    return owners
