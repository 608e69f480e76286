"""The families of the messages that a user's patterns match."""

from dataclasses import replace

from oopswatch.kernel.linux import common, shapes
from oopswatch.kernel.linux.families.oops import WARN
from oopswatch.kernel.linux.grammar import either, opt, seq
from oopswatch.kernel.linux.schema import Naming, UnknownFamily

CUSTOM = Naming(kind="custom", title="")

MESSAGE = UnknownFamily(name="user's message", grammar=opt(common.DUMP_STACK))
MESSAGE_AND_WARN = replace(
    MESSAGE,
    grammar=opt(either(common.ANY_DUMP, seq(opt(shapes.CUT), shapes.WARN, WARN.grammar))),
    preamble=frozenset({shapes.CUT}),
)
"""For a title that names a function: the stack may be that of a WARN with this message."""
