"""A small language for the order in which a dump prints its lines.

Unlike a regular expression, a grammar forgives: untangle/automaton.py accepts a line that comes too
early, at a cost that grows with what was left out.
"""

from dataclasses import dataclass

from oopswatch.kernel.linux.shapes import Shape

ODD_COST = 1.5
"""The cost of taking the less likely of some alternatives."""

_OMISSION_COST = 1.0


@dataclass(frozen=True, eq=False)
class Series:
    """Each part in turn."""

    parts: tuple["Grammar", ...]


@dataclass(frozen=True, eq=False)
class Choice:
    """One of the parts."""

    parts: tuple["Grammar", ...]


@dataclass(frozen=True, eq=False)
class Repeat:
    """The part any number of times."""

    part: "Grammar"


@dataclass(frozen=True, eq=False)
class Penalty:
    """No line, at a cost."""

    cost: float


Grammar = Shape | Series | Choice | Repeat | Penalty


def seq(*parts: Grammar) -> Grammar:
    """Each in turn."""
    return Series(parts)


def either(*parts: Grammar) -> Grammar:
    """One of them."""
    return Choice(parts)


def many(*parts: Grammar) -> Grammar:
    """Any of them, any number of times."""
    return Repeat(either(*parts))


def block(first: Shape, *others: Grammar) -> Grammar:
    """One line of the first shape, then more of it and of the others, in any order."""
    return seq(first, many(first, *others))


def opt(*parts: Grammar) -> Grammar:
    """Each in turn, or nothing."""
    return either(seq(*parts), seq())


def odd(*parts: Grammar) -> Grammar:
    """Each in turn, as the less likely of some alternatives."""
    return seq(Penalty(ODD_COST), *parts)


def rare(*parts: Grammar) -> Grammar:
    """Like `opt`, but most kernels do not print it."""
    return opt(odd(*parts))


def usual(*parts: Grammar) -> Grammar:
    """Like `opt`, but most kernels print it."""
    return either(seq(*parts), Penalty(_OMISSION_COST))
