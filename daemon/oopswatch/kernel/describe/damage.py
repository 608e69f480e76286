"""Respell the function names that a serial line damaged, and doubt a title that may be wrong."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum

from oopswatch.kernel.events.crash import Crash, Frame
from oopswatch.kernel.lex.speller import is_known_bug_type
from oopswatch.kernel.lex.spelling import (
    are_alike,
    errors_in,
    is_damaged,
    is_misspelt,
    is_same_place,
)
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.functions import is_machinery, plain_name
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernel.untangle.assignment import Assignment
from oopswatch.kernelmap import KernelMap

_MAX_SEARCHES = 8
"""Of the map for similar names, in one report. Each takes about 10 ms."""

_MAX_NAMES = 200
_NEIGHBOURS = 2
"""On each side of a frame: the nearest may be damaged too, or the same function again."""

_SEQUELS = frozenset({"oops", "trap"})
"""The kinds whose header mostly follows a more telling one."""

_MIN_WORD_CHARS = 5
"""Real functions often differ by a character in a shorter word: `get` and `set`."""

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
_WORD = lazy_regex(r"[a-z]+")

_DAMAGED = "The console's text is damaged; lines that were a few characters off were repaired."


class Damage(StrEnum):
    """Why damage makes a title doubtful, as `problems` says it."""

    HEADER = "The console's text is damaged, and the title may have the wrong symptom."
    NAME = "The console's text is damaged, and the title's function may be misspelt."
    FRAME = "The console's text is damaged, and the title may name a caller of the right function."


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
    problems = [_DAMAGED] if has_repairs else []
    problems += [f"{wrong} was read as {right}." for wrong, right in spellings.items()]
    doubts = (
        [each.value for each in _doubts(crash, assignment, names, spellings)] if is_noisy else []
    )
    if not (problems or doubts):
        return crash
    ambiguous = crash.ambiguous or bool(doubts)
    return replace(crash, ambiguous=ambiguous, problems=(*crash.problems, *problems, *doubts))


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
        searches = _MAX_SEARCHES
        for name in list(dict.fromkeys(first + self._path))[:_MAX_NAMES] if is_noisy else first:
            if self.is_proven(name):
                continue
            candidates = self._in_report(name, is_noisy)
            if searches and not candidates:
                searches -= 1
                candidates = self._in_map(name) if is_noisy else self._plainly_in_map(name)
            if len(candidates) == 1:
                yield name, candidates[0]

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
                is_same_size = own.size == symbol.size or None in (own.size, symbol.size)
                is_near = is_damaged(name, other) or bool(own.size and symbol.size)
                is_right = is_noisy and is_same_size and is_near and self._is_kernels(name, other)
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

    def _in_map(self, name: str) -> list[str]:
        """The map's similar names that fit the frames nearby or another damaged spelling.

        Machinery fits any frame: much of it is called from assembly, or by the compiler.
        """
        similar = self._map.similar_names(name)
        return [
            other
            for other in similar
            if is_damaged(name, other) and self._is_kernels(name, other)
            if is_machinery(other)
            or any(self._are_related(*each) for each in self._calls(name, other))
            or any(is_damaged(each, other) for each in self._counts if each != name)
        ]

    def _plainly_in_map(self, name: str) -> list[str]:
        """With no other sign of damage, it takes a misspelt word and a call that the map has.

        The first word is left alone, since it tells one driver from another.
        """
        start = name.find("_", len(name) - len(name.lstrip("_"))) + 1
        return [
            other
            for other in (self._map.respellings(name, start) if start else ())
            if _has_a_misspelt_word(name, other) and self._is_kernels(name, other)
            if any(self._map.call(*each) for each in self._calls(name, other))
        ]

    def _is_kernels(self, name: str, other: str) -> bool:
        """Whether the map has `other`, and nothing shows `name` to be a driver's own function."""
        at = _first_difference(name, other)
        if len(name) == len(other) and (name[at] + other[at]).isdigit():
            return False  # Drivers are told apart by their numbers.
        prefix, module = name.partition("_")[0] + "_", self._symbols[name].module
        relatives = (each for each in self._counts if each != name and each.startswith(prefix))
        if (
            prefix != "_"
            and not other.startswith(prefix)
            and not all(map(self._map.function, relatives))
        ):
            return False
        if module is None:
            return self._map.function(other) is not None
        fellows = [each for each, symbol in self._symbols.items() if symbol.module == module]
        return self._map.may_be_in(other, module, fellows)

    def _calls(self, name: str, other: str) -> list[tuple[str, str]]:
        """Each caller and callee that the stack would have, with `other` in the place of `name`."""
        at = self._path.index(name)
        callees = self._path[max(0, at - _NEIGHBOURS) : at]
        callers = self._path[at + 1 : at + 1 + _NEIGHBOURS]
        return [*((other, each) for each in callees), *((each, other) for each in callers)]

    def _are_related(self, caller: str, callee: str) -> bool:
        one, other = self._map.function(caller), self._map.function(callee)
        if one and other and not set(one.files).isdisjoint(other.files):
            return True
        return self._map.call(caller, callee) is not None


def _names_the_counter(token: Token) -> bool:
    """Whether it is a header or a line such as `RIP:`, which all name where the crash happened."""
    return token.header is not None or token.shape is shapes.IP


def _first_difference(name: str, other: str) -> int:
    return next((at for at, each in enumerate(name) if each != other[at : at + 1]), len(name))


def _has_a_misspelt_word(name: str, original: str) -> bool:
    """Whether they differ within a long word, and not as `lock` and `block` or a plural does."""
    at = _first_difference(name, original)
    is_changed = len(name) == len(original)
    return any(
        len(word[0]) >= _MIN_WORD_CHARS and word.start() + (not is_changed) <= at < word.end() - 1
        for word in _WORD.finditer(original)
    )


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
) -> Iterator[Damage]:
    """What may be wrong with the title of a report that shows damage."""
    header = assignment.origin.header
    if not _has_sure_header(crash, assignment):
        yield Damage.HEADER
    if crash.function is None:
        if header and "{function}" in header.title:
            yield Damage.FRAME
        return
    if not names.is_proven(crash.function):
        yield Damage.NAME
    has_counter = any(each.shape is shapes.IP and each.function for each in assignment.tokens)
    # An unread frame between the header and the blamed function may have named a better one.
    for token in assignment.nearby:
        if token.offset < assignment.header.offset or "? " in token.text:
            continue
        if token.function and spellings.get(token.function, token.function) == crash.function:
            return
        is_unread = token.shape.is_unknown or (token.shape is shapes.IP and not has_counter)
        if is_unread and "+0x" in token.text:
            yield Damage.FRAME
            return


def _symbol(token: Token) -> Frame | None:
    return token.frame or token.details.symbol


def _respelt(assignment: Assignment, spellings: Mapping[str, str]) -> Assignment:
    def respell(token: Token) -> Token:
        symbol = _symbol(token)
        if not (symbol and (right := spellings.get(wrong := plain_name(symbol.function)))):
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
