"""The cheapest reading of a tangle, found by a beam search."""

from functools import reduce
from operator import attrgetter, itemgetter

from msgspec.structs import replace

from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.limits import MAX_OPEN_DUMPS
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.schema import Family
from oopswatch.kernel.untangle.costs import (
    STARTS_AN_INCIDENT,
    Arrival,
    CostModel,
    Offer,
    is_overtaken,
)
from oopswatch.kernel.untangle.dump import Dump, Origin, advance, begin
from oopswatch.kernel.untangle.open_dumps import admit
from oopswatch.kernel.untangle.readings import Path, Reading, Rival, find_doubts

MAX_WIDTH = 40
MIN_WIDTH = 6
MAX_LAG = 7.5
"""How many paths are kept, and how far behind the best one a path may fall."""

_BUDGET = 2400
"""Paths times tokens. Each token adds MIN_WIDTH, so a long, hard tangle gets the narrow beam."""

_CROWDED_LAG = 2.0
"""A path this close to the best that does not fit in the beam puts its stacks in doubt."""

_WANTED = 2.5
"""A token fits a dump that takes it this cheaply. Then no unlikely owner is tried for it."""

_MISSING_LINE = 3.0
"""The least that a grammar charges for skipping a line that it requires."""

_Move = tuple[float, Path, int, Offer | None]
"""A path's cost after one more token, that path, and the slot and offer of the token's owner."""

_by_cost = itemgetter(0)


class BeamSearch:
    """Improves on the greedy reading of one tangle, a token at a time.

    It starts no crash of its own, and drops one only if another dump expects its header.
    """

    def __init__(self, start: int, costs: CostModel, headless: Family) -> None:
        self._start = self.stop = start
        self._costs = costs
        self._headless = headless
        self._beam = [Path(0.0, 0, (), (), None, None)]
        self._budget = _BUDGET
        self._guesses: dict[int, Arrival] = {}
        self._crowded_out: list[Rival] = []
        """At each token, the best path that did not fit in the beam, if it was a close one."""
        self._reading: Reading | None = None

    def add(self, arrival: Arrival, greedy_owner: Dump | None) -> None:
        """Extend each path by the next token."""
        self.stop, self._reading = arrival.at + 1, None
        token, origin = arrival.token, greedy_owner.origin if greedy_owner else None
        if token.shape is shapes.GUESS:
            # `?` frames fit any trace: searching over them would only fill the beam with ties.
            self._guesses[arrival.at] = arrival
        elif origin and origin.start == arrival.at:
            moves = self._moves if origin.is_headless else self._opening_moves
            self._extend(moves(arrival), arrival, origin)
        elif origin or not isinstance(token.shape, shapes.Unknown):
            self._extend(self._moves(arrival), arrival, None)

    def reading(self) -> Reading:
        """The cheapest reading if the tangle ends here, with the owners from its start on."""
        if self._reading is None:
            paths = sorted(map(self._finished, self._beam), key=attrgetter("cost"))
            best = reduce(Path.beating, paths)
            doubts = find_doubts(best, self._crowded_out, self._costs.weights.doubt_margin)
            self._reading = Reading(self._with_guesses(best.owners()), doubts)
        return self._reading

    def _extend(self, moves: list[_Move], arrival: Arrival, opening: Origin | None) -> None:
        """Make the cheapest moves. A move that gives the token to no open dump starts `opening`."""
        cost, path, slot, offer = moves[0]
        if offer and offer.state and (len(moves) == 1 or moves[1][0] > cost + MAX_LAG):
            # Keys only tell paths apart, so a path with no rival can keep its own.
            new = advance(path.dumps[slot], offer.state, arrival.token, arrival.at)
            dumps = (*path.dumps[:slot], new, *path.dumps[slot + 1 :])
            trail = (path.trail, arrival.at, new)
            self._beam = [Path(cost, path.key, dumps, path.closed, trail, path.rival)]
        else:
            self._beam = self._best_paths(moves, arrival, opening)
        self._budget = min(_BUDGET, max(0, self._budget - len(self._beam)) + MIN_WIDTH)

    def _opening_moves(self, arrival: Arrival) -> list[_Move]:
        """A first line starts a dump, unless one expects just that line, as a fault does `Oops`."""
        unowned = self._costs.unowned(arrival.token)
        moves: list[_Move] = [(path.cost + unowned, path, 0, None) for path in self._beam]
        if arrival.token.shape not in STARTS_AN_INCIDENT:
            moves += [move for move in self._moves(arrival) if move[3] and move[3].cost <= _WANTED]
        return sorted(moves, key=_by_cost)

    def _moves(self, arrival: Arrival) -> list[_Move]:
        """Each way to extend each path. Paths share most of their dumps, so bids are cached."""
        token, shape = arrival.token, arrival.token.shape
        bids: dict[int, tuple[Offer | None, bool]] = {}
        moves: list[_Move] = []
        for path in self._beam:
            is_wanted, unlikely = False, []
            for slot, dump in enumerate(path.dumps):
                if not (dump.state.steps[shape] or token.caller):
                    continue
                if (bid := bids.get(id(dump))) is None:
                    bid = bids[id(dump)] = self._bid(dump, arrival)
                offer, is_likely = bid
                if offer and is_likely:
                    moves.append((path.cost + offer.cost, path, slot, offer))
                    is_wanted |= offer.cost <= _WANTED
                elif offer:
                    unlikely.append((path.cost + offer.cost, path, slot, offer))
            if not is_wanted:
                moves += unlikely
            if not is_wanted or shape.is_commonplace:
                moves.append((path.cost + self._costs.unowned(token), path, 0, None))
        if len(moves) == 1:
            return moves
        return sorted(self._with_frame_costs(moves, token) if token.frame else moves, key=_by_cost)

    def _bid(self, dump: Dump, arrival: Arrival) -> tuple[Offer | None, bool]:
        """The dump's offer, and whether it is worth trying even if another dump wants the token."""
        token = arrival.token
        step = dump.state.steps[token.shape]
        if step is None:
            return self._costs.offer(dump, arrival), True
        # A CPU prints no frame before its own `Call Trace:`, nor any other line out of turn.
        is_early = step.cost >= _MISSING_LINE
        is_late = dump.ended and is_overtaken(dump, arrival)
        return self._costs.offer(dump, arrival), not (is_early or is_late)

    def _with_frame_costs(self, moves: list[_Move], token: Token) -> list[_Move]:
        """The moves, with the cost of the call that each assumes, unless all assume the same."""
        owners = [path.dumps[slot] if offer else None for _, path, slot, offer in moves]
        if len({dump and (dump.origin, dump.stack, dump.previous) for dump in owners}) == 1:
            return moves
        price = self._costs.frame_cost
        return [
            (cost + price(dump, token, path.dumps) if dump else cost, path, slot, offer)
            for (cost, path, slot, offer), dump in zip(moves, owners, strict=True)
        ]

    def _best_paths(
        self, moves: list[_Move], arrival: Arrival, opening: Origin | None
    ) -> list[Path]:
        """The cheapest few. A close path that is dropped becomes a rival of one that is kept."""
        token, index, best = arrival.token, arrival.at, moves[0][0]
        margin = self._costs.weights.doubt_margin
        width = max(MIN_WIDTH, min(MAX_WIDTH, self._budget))
        taken: dict[int, tuple[Dump, int]] = {}
        kept: dict[int, Path] = {}
        for cost, path, slot, offer in moves:
            if cost > best + (MAX_LAG if len(kept) < width else _CROWDED_LAG):
                break
            key, dumps, closed, trail, rival = (
                path.key,
                path.dumps,
                path.closed,
                path.trail,
                path.rival,
            )
            if offer:
                old = dumps[slot]
                if id(old) not in taken:
                    new = advance(old, offer.state, token, index) if offer.state else old
                    taken[id(old)] = new, _key(new) - _key(old)
                new, change = taken[id(old)]
                dumps = (*dumps[:slot], new, *dumps[slot + 1 :])
                path = Path(cost, key + change, dumps, closed, (trail, index, new), rival)
            elif opening or token.shape.is_dump_only:
                opening = opening or Origin(index, token, self._headless, is_headless=True)
                path = _open(path, cost, begin(opening))
            else:
                path = Path(cost, key, dumps, closed, trail, rival)
            if winner := kept.get(path.key):
                if cost - winner.cost < margin:
                    kept[path.key] = winner.beating(path)
            elif len(kept) < width:
                kept[path.key] = path
            else:
                self._crowded_out.append(Rival(cost - best, next(iter(kept.values())), path))
                break
        return list(kept.values())

    def _finished(self, path: Path) -> Path:
        left_open = sum(dump.state.cost_to_finish for dump in (*path.dumps, *path.closed))
        return replace(path, cost=path.cost + left_open)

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
        costs, token = self._costs, arrival.token
        offers = [
            (offer.cost + costs.frame_cost(dump, token, ()), offer.state or dump.state, dump)
            for dump in dumps
            if (offer := costs.offer(dump, arrival)) and offer.cost < costs.unowned(token)
        ]
        if not offers:
            return None
        _, state, dump = min(offers, key=_by_cost)
        return advance(dump, state, arrival.token, arrival.at)


def _key(dump: Dump) -> int:
    """An open dump's share of its path's key: what decides the cost of its further tokens.

    Once their stacks have begun, dumps with the same header are alike, whichever came first.
    """
    origin, task = dump.origin, dump.task
    who = origin.likeness if dump.stack else (origin, dump.pid)
    future = (
        dump.state,
        task.is_worker,
        task.announced,
        task.offset,
        dump.previous,
        dump.stack[-2:],
        dump.missing_bytes,
    )
    # A tuple's hash is nearly additive: unsquared, sums would collide when two dumps swap a part.
    return hash((who, future)) ** 2


def _open(path: Path, cost: float, dump: Dump) -> Path:
    dumps = tuple(admit(path.dumps, dump))
    closed = (*path.closed, *(each for each in path.dumps if each not in dumps))
    key = sum(map(_key, dumps)) + sum(hash(each.state.cost_to_finish) for each in closed)
    return Path(cost, key, dumps, closed, (path.trail, dump.last, dump), path.rival)
