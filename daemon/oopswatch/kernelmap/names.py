"""What a map holds for each name, and how things are named in it.

Beside functions and macros, a map has *slots*, the places where a function pointer is kept. Their
names are no C identifiers, so all can share one table.
"""

import re
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

_SYSCALL_WRAPPER = re.compile(
    r"^(?:__(?:x64|x32|ia32|arm64|riscv|s390x?|powerpc|do|se)_)?(?:compat_|C_)?(?:sys|SyS|SYSC)_"
)
_INTERRUPT_WRAPPER = re.compile(r"^(?:asm_(?=exc_)|(?:asm_|__)(?=sysvec_|common_interrupt))")


class Linkage(IntEnum):
    """How a name is defined, from the likeliest to have a stack frame to the least likely."""

    GLOBAL = 0
    STATIC = 1
    INLINE = 2
    MACRO = 3
    UNDEFINED = 4
    """A slot, or a function that is called but lies outside the indexed trees."""


class Users(NamedTuple):
    """The bit length of the number of other subsystems that call into some code."""

    function: int = 0
    file: int = 0
    folder: int = 0


SERVICE = 4
"""Code with this many `Users`, so eight subsystems or more, is a service."""

UBIQUITOUS = 9
"""A function with this many, so 256 or more, is a mere helper."""


@dataclass(slots=True)
class Node:
    """Everything that the trees define under one name."""

    linkage: Linkage = Linkage.UNDEFINED
    files: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
    frameless_calls: tuple[str, ...] = ()
    """The calls during which it may have no frame, being inlined or having made a tail call."""
    slots: tuple[str, ...] = ()
    """Where its address, or for a slot its content, is put."""
    references: int = 0
    """For a function, how many others call it by name. For a slot, how many functions it holds."""


def source_name(symbol: str) -> str:
    """The name under which a map has a symbol: that of the function in the source.

    It lacks the compiler's suffixes (`.isra.0`), the wrappers that SYSCALL_DEFINE and
    DEFINE_IDTENTRY generate, and the `_noprof` that allocation profiling added in Linux 6.10.
    """
    name = symbol.partition(".")[0].removesuffix("_noprof")
    if found := _SYSCALL_WRAPPER.match(name):
        return f"sys_{name[found.end() :]}"
    return name[found.end() :] if (found := _INTERRUPT_WRAPPER.match(name)) else name


def field_slot(field: str) -> str:
    """The slot for a structure member, table or variable. Types are not told apart."""
    return f".{field}"


def parameter_slot(function: str, position: int) -> str:
    """The slot for a parameter of a function or macro."""
    return f"{function}#{position}"


def system_call_macro(number: int) -> str:
    """The name of a macro that calls x86-64's system call of this number."""
    return f"SYSTEM_CALL_{number}"


def is_slot(name: str) -> bool:
    """Whether the name is a slot's."""
    return name.startswith(".") or "#" in name
