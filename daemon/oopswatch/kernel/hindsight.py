"""Find the stretches of an episode that are really tangled, and read only those again."""

from collections.abc import Container, Iterator, Sequence

from oopswatch.kernel.dump import Dump, Origin
from oopswatch.kernel.limits import MAX_SEARCH_LINES
from oopswatch.kernel.record import Record
from oopswatch.kernel.search import Reading, search

CloseCall = tuple[int, int]
"""Where the oldest dump that could have had a line began, and that line's index."""


def reconsider(
    records: Sequence[Record],
    greedy: Sequence[Dump | None],
    close_calls: Sequence[CloseCall],
    known_calls: Container[int],
) -> Reading:
    """The greedy reading, with each tangle in it replaced by its cheapest one."""
    if not close_calls:
        return Reading(greedy)
    owners = list(greedy)
    doubtful: set[int] = set()
    in_doubt: set[Origin] = set()
    for tangle in _tangles(greedy, close_calls):
        if len(tangle) > MAX_SEARCH_LINES:
            in_doubt.update(dump.origin for index in tangle if (dump := greedy[index]))
            continue
        found = search(records, greedy, tangle, known_calls)
        owners[tangle.start : tangle.stop] = found.owners[tangle.start :]
        doubtful |= found.doubtful
        in_doubt |= found.in_doubt
    return Reading(owners, frozenset(doubtful), frozenset(in_doubt))


def _tangles(owners: Sequence[Dump | None], close_calls: Sequence[CloseCall]) -> Iterator[range]:
    """Each run of overlapping dumps that has a close call in it, up to the next dump."""
    last_lines = {dump.origin.start: index for index, dump in enumerate(owners) if dump}
    spans = [(*span, False) for span in last_lines.items()]
    spans += [(*span, True) for span in close_calls]
    start, reach, is_close = 0, -1, False
    for first, last, close in sorted(spans):
        if first > reach:
            if is_close:
                yield range(start, first)
            start, is_close = first, False
        reach, is_close = max(reach, last), is_close or close
    if is_close:
        yield range(start, len(owners))
