"""The cheapest reading of a tangle, found by a beam search."""

from operator import itemgetter

from oopswatch.kernel.limits import MAX_OPEN_DUMPS
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.schema import Family
from oopswatch.kernel.untangle.calls import callees_of
from oopswatch.kernel.untangle.costs import Arrival, CostModel, Offer, is_overtaken
from oopswatch.kernel.untangle.doubt import Path, Reading, find_doubts
from oopswatch.kernel.untangle.dump import Dump, Origin, advance, begin
from oopswatch.kernel.untangle.open_dumps import admit

MAX_WIDTH = 40
MIN_WIDTH = 6
MAX_LAG = 9.0
"""How many paths are kept, and how far behind the best one a path may fall."""

_BUDGET = 2400
"""Paths times tokens. Each token adds MIN_WIDTH, so a long, hard tangle gets the narrow beam."""

_LOST_RIVAL = 1.0
"""If a path this close to the best does not fit in the beam, the stacks are in doubt."""

_WANTED = 2.5
"""A token fits a dump that takes it this cheaply. Then no unlikely owner is tried for it."""

_LONG_GAP = 3.5
"""What a grammar charges for three missing lines."""

_Move = tuple[float, Path, int, Offer | None]
"""A path's cost after one more token, that path, and the slot and offer of the token's owner."""

_by_cost = itemgetter(0)


class Search:
    """Improves on the greedy reading of one tangle, a token at a time.

    The dumps that began with a header stay, so a search never changes which crashes there are,
    only which lines they have.
    """

    def __init__(self, start: int, costs: CostModel, headless: Family) -> None:
        self._start = self.stop = start
        self._costs = costs
        self._headless = headless
        self._beam = [Path(0.0, 0, (), (), None)]
        self._budget = _BUDGET
        self._guesses: dict[int, Arrival] = {}
        self._crowded: set[Origin] = set()
        self._reading: Reading | None = None

    def add(self, arrival: Arrival, greedy_owner: Dump | None) -> None:
        """Extend each path by the next token."""
        self.stop, self._reading = arrival.at + 1, None
        shape, origin = arrival.token.shape, greedy_owner and greedy_owner.origin
        if shape is shapes.GUESS:
            # `?` frames fit any trace: searching over them would only fill the beam with ties.
            self._guesses[arrival.at] = arrival
        elif origin and origin.start == arrival.at and not origin.is_headless:
            dump = begin(origin)
            self._beam = [_open(path, path.cost, dump) for path in self._beam]
        elif origin or not shape.is_unknown:
            width = max(MIN_WIDTH, min(MAX_WIDTH, self._budget))
            self._beam = self._best_paths(self._moves(arrival), arrival, width)
            self._budget = min(_BUDGET, max(0, self._budget - len(self._beam)) + MIN_WIDTH)

    def reading(self) -> Reading:
        """The cheapest reading if the tangle ends here, with the owners from its start on."""
        if self._reading is None:
            best, *rivals = sorted(map(self._finished, self._beam), key=_by_cost)
            doubtful, in_doubt = find_doubts(best, rivals)
            owners = self._with_guesses(best.owners())
            self._reading = Reading(
                owners, frozenset(doubtful), frozenset(in_doubt | self._crowded)
            )
        return self._reading

    def _moves(self, arrival: Arrival) -> list[_Move]:
        """Each way to extend each path. Paths share most of their dumps, so offers are cached."""
        token, price = arrival.token, self._costs.offer
        shape, unowned = token.shape, self._costs.unowned(token)
        offers: dict[tuple[int, bool, bool], Offer | None] = {}
        moves: list[_Move] = []
        for path in self._beam:
            cost, _, dumps, _, trail = path
            latest = trail and trail[2].origin
            callees = callees_of(token.function, dumps) if token.frame else ()
            likely: list[int] = []
            unlikely: list[int] = []
            for slot, dump in enumerate(dumps):
                if step := dump.state.steps[shape]:
                    is_unlikely = step.cost >= _LONG_GAP or (
                        dump.ended and is_overtaken(dump, arrival)
                    )
                    (unlikely if is_unlikely else likely).append(slot)
                elif token.caller:
                    likely.append(slot)
            is_wanted = False
            for slots in (likely, unlikely):
                for slot in () if is_wanted else slots:
                    dump = dumps[slot]
                    key = (id(dump), dump.origin is not latest, dump.previous in callees)
                    if key not in offers:
                        offers[key] = price(dump, arrival, key[1], key[2])
                    if offer := offers[key]:
                        moves.append((cost + offer.cost, path, slot, offer))
                        is_wanted |= offer.fit <= _WANTED and slots is likely
            if not is_wanted or shape.is_commonplace:
                moves.append((cost + unowned, path, 0, None))
        return sorted(moves, key=_by_cost)

    def _best_paths(self, moves: list[_Move], arrival: Arrival, width: int) -> list[Path]:
        """The cheapest few, and of those that will go on alike only the cheapest."""
        token, index, best = arrival.token, arrival.at, moves[0][0]
        taken: dict[int, tuple[Dump, int]] = {}
        headless = None
        kept: dict[int, Path] = {}
        for cost, path, slot, offer in moves:
            if cost > best + MAX_LAG:
                break
            if len(kept) == width:
                if cost - best < _LOST_RIVAL and token.frame:
                    self._crowded.update(each.dumps[at].origin for _, each, at, o in moves if o)
                break
            _, key, dumps, closed, trail = path
            if offer:
                old = dumps[slot]
                if id(old) not in taken:
                    new = advance(old, offer.state, token, index) if offer.state else old
                    taken[id(old)] = new, _key(new) - _key(old)
                new, change = taken[id(old)]
                if (key := key + change) not in kept:
                    dumps = (*dumps[:slot], new, *dumps[slot + 1 :])
                    kept[key] = Path(cost, key, dumps, closed, (trail, index, new))
            elif token.shape.is_dump_only:
                headless = headless or begin(Origin(index, token, self._headless, is_headless=True))
                opened = _open(path, cost, headless)
                kept.setdefault(opened.key, opened)
            elif key not in kept:
                kept[key] = Path(cost, key, dumps, closed, trail)
        return list(kept.values())

    def _finished(self, path: Path) -> Path:
        left_open = sum(dump.state.cost_to_finish for dump in (*path.dumps, *path.closed))
        return path._replace(cost=path.cost + self._costs.weights.grammar * left_open)

    def _with_guesses(self, found: dict[int, Dump]) -> list[Dump | None]:
        """The owner of each token, once each `?` frame has gone to the dump that it fits best."""
        owners: list[Dump | None] = []
        latest: dict[Origin, Dump] = {}
        for index in range(self._start, self.stop):
            owner = found.get(index)
            if arrival := self._guesses.get(index):
                owner = self._owner_of_guess(arrival, list(latest.values())[-MAX_OPEN_DUMPS:])
            if owner:
                latest[owner.origin] = owner
            owners.append(owner)
        return owners

    def _owner_of_guess(self, arrival: Arrival, dumps: list[Dump]) -> Dump | None:
        unowned = self._costs.unowned(arrival.token)
        offers = [
            (offer.cost, offer.state or dump.state, dump)
            for dump in dumps
            if (offer := self._costs.offer(dump, arrival, False, False)) and offer.fit < unowned
        ]
        if not offers:
            return None
        _, state, dump = min(offers, key=_by_cost)
        return advance(dump, state, arrival.token, arrival.at)


def _key(dump: Dump) -> int:
    """An open dump's share of its path's key."""
    stack = dump.stack if dump.origin.header else ()
    return hash((dump.origin, dump.state, dump.pid, dump.previous, dump.missing_bytes, stack))


def _open(path: Path, cost: float, dump: Dump) -> Path:
    dumps = tuple(admit(path.dumps, dump))
    closed = (*path.closed, *(each for each in path.dumps if each not in dumps))
    key = sum(map(_key, dumps))
    key += sum(hash((each.origin, each.stack)) for each in closed if each.origin.header)
    return Path(cost, key, dumps, closed, (path.trail, dump.last, dump))
