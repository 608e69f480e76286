"""Find the stretches of an episode that are really tangled, and search only those."""

from collections.abc import Callable, Iterator, Sequence

from oopswatch.kernel.limits import MAX_SEARCH_LINES
from oopswatch.kernel.linux.schema import Family
from oopswatch.kernel.untangle.beam import BeamSearch
from oopswatch.kernel.untangle.costs import Arrival, CostModel
from oopswatch.kernel.untangle.dump import Dump, Origin
from oopswatch.kernel.untangle.readings import UNSEARCHED, Dispute, Reading

_SEARCH_AHEAD_TOKENS = 64
"""Finding the tangles takes a pass over the episode, which is not worth it for fewer."""

_Arrivals = Callable[[int], Arrival]


class Tangles:
    """The searches of one episode. They are kept, so that no token is searched twice."""

    def __init__(self, greedy: Sequence[Dump | None], costs: CostModel, headless: Family) -> None:
        """`greedy` is the episode's own list of owners, which grows as tokens arrive."""
        self.close_calls: dict[int, int] = {}
        """From where the oldest dump that could have had a token began, to that token's index."""
        self._greedy = greedy
        self._costs = costs
        self._headless = headless
        self._searches: dict[int, BeamSearch] = {}
        self._searched_to = 0

    def note_close_call(self, dumps: Sequence[Dump], index: int) -> None:
        """Note that any of these dumps could have had the token at `index`."""
        self.close_calls[min([dump.origin.start for dump in dumps])] = index

    def search_ahead(self, arrival: _Arrivals) -> None:
        """Do the searching that `reading` would do now, so that it has little left to do later."""
        if self.close_calls and len(self._greedy) >= self._searched_to + _SEARCH_AHEAD_TOKENS:
            self._searched_to = len(self._greedy)
            for tangle in self._tangles():
                if len(tangle) <= MAX_SEARCH_LINES:
                    self._search(tangle, arrival)

    def reading(self, arrival: _Arrivals) -> Reading:
        """The greedy reading, with each tangle in it replaced by its cheapest one."""
        greedy = self._greedy
        if not self.close_calls:
            return Reading(greedy)
        owners = list(greedy)
        doubts: dict[Origin, Dispute] = {}
        for tangle in self._tangles():
            if len(tangle) > MAX_SEARCH_LINES:
                doubts |= {dump.origin: UNSEARCHED for index in tangle if (dump := greedy[index])}
                continue
            found = self._search(tangle, arrival).reading()
            owners[tangle.start : tangle.stop] = found.owners
            doubts |= found.doubts
        return Reading(owners, doubts)

    def _search(self, tangle: range, arrival: _Arrivals) -> BeamSearch:
        search = self._searches.get(tangle.start)
        if search is None or search.stop > tangle.stop:
            search = BeamSearch(tangle.start, self._costs, self._headless)
            self._searches[tangle.start] = search
        for index in range(search.stop, tangle.stop):
            search.add(arrival(index), self._greedy[index])
        return search

    def _tangles(self) -> Iterator[range]:
        """Each run of overlapping dumps that has a close call in it, up to the next dump."""
        last_lines = {dump.origin.start: index for index, dump in enumerate(self._greedy) if dump}
        spans = [(*span, False) for span in last_lines.items()]
        spans += [(*span, True) for span in self.close_calls.items()]
        start, reach, is_close = 0, -1, False
        for first, last, close in sorted(spans):
            if first > reach:
                if is_close:
                    yield range(start, first)
                start, is_close = first, False
            reach, is_close = max(reach, last), is_close or close
        if is_close:
            yield range(start, len(self._greedy))
