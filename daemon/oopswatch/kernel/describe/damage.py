"""Mend a damaged name that the report also spells right, and doubt a title that may be wrong."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from oopswatch.kernel.events.crash import Crash, Frame, with_problems
from oopswatch.kernel.events.doubts import Doubt, Problem
from oopswatch.kernel.lex.phrases import is_known_bug_type
from oopswatch.kernel.lex.spelling import (
    are_alike,
    errors_in,
    is_misspelt,
    is_same_place,
)
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import plain_name
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.untangle.assignment import Assignment
from oopswatch.kernelmap import KernelMap

_MAX_NAMES = 200

_SEQUELS = frozenset({"oops", "trap"})
"""The kinds whose header mostly follows a more telling one."""

_SIGNS_OF_DAMAGE = (
    lazy_regex(r"\n\[ *\d+\.\d{5}\]"),
    lazy_regex(
        r": (?:(?<=\bR\w\w: )|(?<=\bCR\d: )|(?<=\bx\d\d: ))(?![0-9a-f]{16})"
        r"(?:[0-9a-f]{15}\b|(?=\S{16}\s)[0-9a-f]*[^0-9a-f\s][0-9a-f]*\s)"
    ),
    lazy_regex(r"Code: (?:<?[0-9a-f]{2}>? ){2,}+(?:\S|\S{2}|\S{4,5}) (?:<?[0-9a-f]{2}>? ){2}"),
)
"""In a timestamp, a register, and bytes of code. A literal at the start makes each fast."""

_GLUED_WORD = lazy_regex(r"(?:in|at)\w?")
"""The word before a header's function, once the space after it is lost or changed."""


def repaired(
    assignment: Assignment, kernel_map: KernelMap, describe: Callable[[Assignment], Crash]
) -> Crash:
    """The crash that `describe` makes of the assignment, once its names are put right."""
    crash = describe(assignment)
    has_repairs = any(token.details.is_repaired for token in assignment.tokens)
    is_known = crash.function and kernel_map.function(crash.function)
    if not has_repairs and is_known and _has_sure_header(crash, assignment):
        return crash
    names = _Names(assignment.tokens, kernel_map)
    is_noisy = _shows_damage(assignment.nearby) or names.is_contradicted(crash.function)
    spellings = dict(names.corrections(crash.function, is_noisy=is_noisy))
    if spellings:
        crash = describe(_respelt(assignment, spellings))
    doubts = list(_doubts(crash, assignment, names, spellings)) if is_noisy else []
    problems = [
        *[Problem(Doubt.REPAIRED)] * has_repairs,
        *(Problem(Doubt.RESPELT, each) for each in spellings.items()),
        *map(Problem, doubts),
    ]
    crash = replace(crash, ambiguous=True) if doubts else crash
    return with_problems(crash, problems) if problems else crash


class _Names:
    """The functions that a report names, and the evidence for how each is spelt."""

    def __init__(self, tokens: Sequence[Token], kernel_map: KernelMap) -> None:
        self._map = kernel_map
        symbols = [symbol for token in tokens if (symbol := _symbol(token))]
        self._counts = Counter(plain_name(symbol.function) for symbol in symbols)
        self._path = [plain_name(each.function) for each in symbols if each.reliable]
        self._symbols = {plain_name(each.function): each for each in reversed(symbols)}
        """Where each is first named."""
        # x86 does not print its program counter as a frame, so there a frame is another place.
        is_apart = any(each.shape is shapes.IP and each.text[1:3] == "IP" for each in tokens)
        self._counters = [each.details.symbol for each in tokens if _names_the_counter(each)]
        self._echoes = [each for each in symbols if not (each.reliable and is_apart)]
        """The frames that can be the program counter again."""

    def is_proven(self, name: str) -> bool:
        """Whether the map has the name, or the report spells it so twice."""
        return self._counts[name] > 1 or self._map.function(name) is not None

    def is_contradicted(self, name: str | None) -> bool:
        """Whether the lines that each name the place of the crash spell its function otherwise."""
        if name is None or name not in self._symbols or self._map.function(name):
            return False
        return any(are_alike(name, each) for each in self._repeats(name))

    def corrections(self, blamed: str | None, *, is_noisy: bool) -> Iterator[tuple[str, str]]:
        """Each misspelt name, with its right spelling."""
        first = [blamed] if blamed and blamed in self._path else []
        for name in list(dict.fromkeys(first + self._path))[:_MAX_NAMES] if is_noisy else first:
            if not self.is_proven(name) and len(others := self._in_report(name, is_noisy)) == 1:
                yield name, others[0]

    def _in_report(self, name: str, is_noisy: bool) -> list[str]:
        """The report's other spellings of the same function.

        A driver's sibling functions can have one size, so only the same offset too is evidence.
        """
        own = self._symbols[name]
        repeats = self._repeats(name)
        found = []
        for other, symbol in self._symbols.items():
            if other in repeats and _GLUED_WORD.fullmatch(name.removesuffix(other)):
                return [other]
            if not is_misspelt(name, other):
                continue
            if other in repeats:
                # A serial line loses characters, but adds none.
                is_whole = errors_in(name, other) == len(other) - len(name)
                is_right = is_whole or self.is_proven(other)
            else:
                is_same_size = own.size == symbol.size and bool(own.size)
                is_right = is_noisy and is_same_size and self._map.function(other) is not None
            found += [other] if is_right else []
        return found

    def _repeats(self, name: str) -> set[str]:
        """How the report spells the place of the crash elsewhere, if `name` is at that place."""
        own = self._symbols[name]
        is_counter = any(is_same_place(own, each) for each in self._counters)
        return {
            plain_name(each.function)
            for each in (*self._counters, *self._echoes)
            if is_counter and each and is_same_place(own, each)
        } - {name}


def _names_the_counter(token: Token) -> bool:
    """Whether it is a header or a line such as `RIP:`, which all name where the crash happened."""
    return token.header is not None or token.shape is shapes.IP


def _shows_damage(tokens: Sequence[Token]) -> bool:
    if any(token.details.is_repaired for token in tokens):
        return True
    text = "".join([f"\n{token.raw}" for token in tokens]) + "\n"
    return any(sign.search(text) for sign in _SIGNS_OF_DAMAGE)


def _has_sure_header(crash: Crash, assignment: Assignment) -> bool:
    """Whether its first line is none of those that stand in for one that could not be read."""
    header = assignment.origin.header
    if header is None or header.is_late or header.floats or crash.kind in _SEQUELS:
        return False
    names_access = header.kind == "kasan" and "{access}" in header.title
    if names_access and not any(token.shape is shapes.ACCESS for token in assignment.tokens):
        return False
    return is_known_bug_type(header, assignment.header.details)


def _doubts(
    crash: Crash, assignment: Assignment, names: _Names, spellings: Mapping[str, str]
) -> Iterator[Doubt]:
    """What may be wrong with the title of a report that shows damage."""
    header = assignment.origin.header
    if not _has_sure_header(crash, assignment):
        yield Doubt.DAMAGED_HEADER
    if crash.function is None:
        if header and "{function}" in header.title:
            yield Doubt.DAMAGED_FRAME
        return
    if not names.is_proven(crash.function):
        yield Doubt.DAMAGED_NAME
    has_counter = any(each.shape is shapes.IP and each.function for each in assignment.tokens)
    # An unread frame between the header and the blamed function may have named a better one.
    for token in assignment.nearby:
        if token.offset < assignment.header.offset or "? " in token.text:
            continue
        if token.function and spellings.get(token.function, token.function) == crash.function:
            return
        is_unread = isinstance(token.shape, shapes.Unknown) or (
            token.shape is shapes.IP and not has_counter
        )
        if is_unread and "+0x" in token.text:
            yield Doubt.DAMAGED_FRAME
            return


def _symbol(token: Token) -> Frame | None:
    return token.frame or token.details.symbol


def _respelt(assignment: Assignment, spellings: Mapping[str, str]) -> Assignment:
    def respell(token: Token) -> Token:
        symbol = _symbol(token)
        if not (symbol and (right := spellings.get(wrong := plain_name(symbol.function)))):
            return token
        symbol = structs.replace(symbol, function=symbol.function.replace(wrong, right, 1))
        if token.frame:
            return structs.replace(token, function=right, frame=symbol)
        return structs.replace(
            token, function=right, details=structs.replace(token.details, symbol=symbol)
        )

    return replace(
        assignment,
        header=respell(assignment.header),
        tokens=[respell(token) for token in assignment.tokens],
        dumps=[[respell(token) for token in dump] for dump in assignment.dumps],
    )
