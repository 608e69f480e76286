"""Pieces of grammar that several architectures share."""

from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.grammar import Grammar, block, either, many, seq
from oopswatch.kernel.linux.shapes import Shape

LOCATIONS = (shapes.IP, shapes.INLINE_IP, shapes.LINK)
"""The lines that name the program counter or the return address."""

CODE = either(seq(shapes.CODE, many(shapes.MEMORY)), seq(shapes.CODE_START, many(shapes.BYTES)))


def register_block(shape: Shape) -> Grammar:
    """Lines of registers, with the program counter named before, among or after them."""
    return seq(many(*LOCATIONS), block(shape, shapes.MEMORY, *LOCATIONS))
