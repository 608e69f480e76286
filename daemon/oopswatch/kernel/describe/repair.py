"""Respell the function names that a serial line damaged, and doubt a title that may be wrong."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from oopswatch.kernel.crash import Crash, Frame
from oopswatch.kernel.lex.repair import is_damaged
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux.functions import plain_name
from oopswatch.kernel.regex import lazy_regex
from oopswatch.kernel.untangle.assignment import Assignment
from oopswatch.kernelmap import KernelMap

_MAX_SEARCHES = 8
"""Of the map for similar names, in one report. Each takes about 10 ms."""

_MAX_NAMES = 200
_NEIGHBOURS = 2
"""On each side of a frame: the nearest may be damaged too, or the same function again."""

_SEQUELS = frozenset({"oops", "trap"})
"""The kinds whose header mostly follows a more telling one."""

_SHORT_TIMESTAMP = lazy_regex(r"\[ *\d+\.\d{5}\]")
_SHORT_REGISTER = lazy_regex(r": (?:(?<=\bR\w\w: )|(?<=\bx\d\d: ))[0-9a-f]{15}\b")
"""Each has lost a digit. A pattern that starts with a literal is found ten times as fast."""

_DAMAGED = "The console's text is damaged; lines that were one character off were repaired."
_DOUBTFUL = "The console's text is damaged, and the title may be wrong."


def repaired(
    assignment: Assignment, kernel_map: KernelMap, describe: Callable[[Assignment], Crash]
) -> Crash:
    """The crash that `describe` makes of the assignment, once its names are put right."""
    crash = describe(assignment)
    has_repairs = any(token.details.is_repaired for token in assignment.tokens)
    is_known = crash.function and kernel_map.function(crash.function)
    if not has_repairs and is_known and _has_sure_header(crash, assignment):
        return crash
    is_noisy = any(_shows_damage(token) for token in assignment.nearby)
    names = _Names(assignment.tokens, kernel_map)
    spellings = dict(names.corrections(may_search=is_noisy))
    if spellings:
        crash = describe(_respelt(assignment, spellings))
    problems = [_DAMAGED] if has_repairs else []
    problems += [f"{wrong} was read as {right}." for wrong, right in spellings.items()]
    if is_noisy and not _is_title_proven(crash, assignment, names, spellings):
        return replace(crash, ambiguous=True, problems=(*crash.problems, *problems, _DOUBTFUL))
    return replace(crash, problems=(*crash.problems, *problems))


class _Names:
    """The functions that a report names, and the evidence for how each is spelt."""

    def __init__(self, tokens: Sequence[Token], kernel_map: KernelMap) -> None:
        self._map = kernel_map
        self._symbols = [symbol for token in tokens if (symbol := _symbol(token))]
        self._counts = Counter(plain_name(symbol.function) for symbol in self._symbols)
        self._path = [plain_name(each.function) for each in self._symbols if each.reliable]
        self._sizes = {plain_name(each.function): each.size for each in self._symbols}

    def is_proven(self, name: str) -> bool:
        """Whether the map has the name, or the report spells it so twice."""
        return self._counts[name] > 1 or self._map.function(name) is not None

    def corrections(self, *, may_search: bool) -> Iterator[tuple[str, str]]:
        """Each misspelt name, with its right spelling."""
        names = list(dict.fromkeys(self._path))[:_MAX_NAMES]
        searches = _MAX_SEARCHES if may_search else 0
        for name in (each for each in names if not self.is_proven(each)):
            candidates = self._in_report(name)
            if searches and not candidates:
                searches -= 1
                candidates = self._in_map(name)
            if len(candidates) == 1:
                yield name, candidates[0]

    def _in_report(self, name: str) -> list[str]:
        """The report's other spellings of a function of the same size."""
        size = self._sizes[name]
        return [
            other
            for other, other_size in self._sizes.items()
            if size == other_size or None in (size, other_size)
            if is_damaged(name, other) or (size and other != name and other.endswith(name))
            if self.is_proven(other)
        ]

    def _in_map(self, name: str) -> list[str]:
        """The map's similar names that fit the frames nearby, or another damaged spelling."""
        at = self._path.index(name)
        callees = self._path[max(0, at - _NEIGHBOURS) : at]
        callers = self._path[at + 1 : at + 1 + _NEIGHBOURS]
        similar = [each for each in self._map.similar_names(name) if is_damaged(name, each)]
        return [
            other
            for other in similar
            if any(self._are_related(other, each) for each in callees)
            or any(self._are_related(each, other) for each in callers)
            or any(is_damaged(each, other) for each in self._counts if each != name)
        ]

    def _are_related(self, caller: str, callee: str) -> bool:
        one, other = self._map.function(caller), self._map.function(callee)
        if one and other and not set(one.files).isdisjoint(other.files):
            return True
        return self._map.call(caller, callee) is not None


def _shows_damage(token: Token) -> bool:
    is_short = _SHORT_TIMESTAMP.match(token.raw) or _SHORT_REGISTER.search(token.raw)
    return token.details.is_repaired or bool(is_short)


def _has_sure_header(crash: Crash, assignment: Assignment) -> bool:
    """Whether its first line is none of those that stand in for one that could not be read."""
    header = assignment.origin.header
    return header is not None and not (header.is_late or header.floats or crash.kind in _SEQUELS)


def _is_title_proven(
    crash: Crash, assignment: Assignment, names: _Names, spellings: Mapping[str, str]
) -> bool:
    header = assignment.origin.header
    if not (header and _has_sure_header(crash, assignment)):
        return False
    if crash.function is None:
        return "{function}" not in header.title
    if not names.is_proven(crash.function):
        return False
    # An unread frame between the header and the blamed function may have named a better one.
    for token in assignment.nearby:
        if token.offset < assignment.header.offset or "? " in token.text:
            continue
        if token.function and spellings.get(token.function, token.function) == crash.function:
            break
        if token.shape.is_unknown and "+0x" in token.text:
            return False
    return True


def _symbol(token: Token) -> Frame | None:
    return token.frame or token.details.symbol


def _respelt(assignment: Assignment, spellings: Mapping[str, str]) -> Assignment:
    def respell(token: Token) -> Token:
        wrong, symbol = token.function, _symbol(token)
        if not (symbol and wrong and (right := spellings.get(wrong))):
            return token
        symbol = replace(symbol, function=symbol.function.replace(wrong, right, 1))
        if token.frame:
            return token._replace(function=right, frame=symbol)
        return token._replace(function=right, details=token.details._replace(symbol=symbol))

    return replace(
        assignment,
        header=respell(assignment.header),
        tokens=[respell(token) for token in assignment.tokens],
        dumps=[[respell(token) for token in dump] for dump in assignment.dumps],
    )
