"""Reads one C or assembly file: what it defines, what that calls, and where it keeps pointers.

Regular expressions do the reading, so no compiler or kernel configuration is needed, and both
sides of every `#if` count. They rely on a function's closing brace being in the first column.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from oopswatch.kernelmap.names import Linkage, field_slot, parameter_slot, system_call_macro


class Definition(NamedTuple):
    """A function or a macro."""

    name: str
    linkage: Linkage
    calls: tuple[str, ...]
    """Functions, macros and slots."""
    tail_calls: tuple[str, ...] = ()
    """The calls after which it returns at once. The compiler may turn these into jumps."""


@dataclass(slots=True)
class ExtractedFile:
    """What one file adds to a map."""

    definitions: list[Definition] = field(default_factory=list)
    stores: set[tuple[str, str]] = field(default_factory=set)
    """A slot, or a name that may prove to be a function's, and the slot that it is put into."""


def _parenthesised(depth: int) -> str:
    """A pattern for what stands between parentheses, with up to `depth` more levels inside."""
    return rf"(?:[^()]++|\({_parenthesised(depth - 1)}\))*+" if depth else r"[^()]*+"


_ARGUMENTS = _parenthesised(3)
_COMMENT_OR_STRING = re.compile(
    r"""/\*.*?(?:\*/|\Z)|//[^\n]*|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]|\\.)'""", re.DOTALL
)
_DIRECTIVE = re.compile(r"\n[ \t]*+#[^\n]*+")
_MACRO = re.compile(
    r"#[ \t]*+define[ \t]++(\w++)(?:\(([^)\n]*+)\)(.*)|[ \t]++([a-z_]\w++)[ \t]*+$)", re.MULTILINE
)
_DECLARATOR = re.compile(rf"\b(\w++)\s*+\(({_ARGUMENTS})\)")
_ANNOTATION = re.compile(r"__(?:acquires|releases|must_hold|attribute__|cond_\w+|diagnose_as)")
_POINTER_PARAMETER = re.compile(
    r"\(\s*\*\s*(?:const )?(\w+)\)|\w(?:_t|fn|func|_cb|_f|callback|handler|_proc) +\*?(\w+)$"
)
_CALL = re.compile(rf"(->|\.|\b)([A-Za-z_]\w*+)(\[[^]\n]*+\])?+\)?+ ?+\((?=({_ARGUMENTS})|)")
_CALLED_NAME = re.compile(r"\b(\w++)\(")
_RETURNED_CALL = re.compile(r"return (?:\w++(?:->|\.))*+(\w++)\(")
_NESTED = re.compile(rf"\({_ARGUMENTS}\)")
_MEMBER_STORE = re.compile(r"(?:\.|->)(\w++)\s*+=\s*+(?:\(\w++\) ?)?[&(]?(\w++)\)?\s*+[,;}]")
_TABLE = re.compile(r"\b(\w++)\s*+\[[^]]*+\][^=]*+=\s*+$")
_TABLE_ENTRY = re.compile(r"\b([a-z_]\w++)\s*+[,}]")
_VALUE = re.compile(r"(->|\.|\b)([a-z_]\w*+)(\[[^]]*+\])?+\)?+\s*+(?::|$)")
_KEYWORDS = frozenset(
    {"if", "for", "while", "switch", "return", "sizeof", "typeof", "void", "int", "long", "char"}
)

_SYSCALL_DEFINE = re.compile(r"(?:COMPAT_|PPC32_)?SYSCALL(?:32)?_DEFINE\d")
_NAMES_ITS_FUNCTION = re.compile(r"DEFINE_(?:IDTENTRY|INTERRUPT_HANDLER)\w*|BPF_CALL_\d")
_HOOK_CALLS = frozenset(
    {"call_int_hook", "call_void_hook", "static_call", "static_call_cond", "kvm_x86_call"}
)
"""Macros that call the slot which their first argument names."""
_HOOK_STORES = frozenset({"LSM_HOOK_INIT", "DEFINE_STATIC_CALL", "static_call_update"})
"""Macros that put their second argument into the slot which their first names."""

_ASSEMBLY_ENTRY = re.compile(
    r"^[ \t]*(?:SYM_(?:FUNC_START|CODE_START|INNER_LABEL|TYPED_FUNC_START)\w*|ENTRY|_GLOBAL\w*)"
    r"\((\w+)",
    re.MULTILINE,
)
_ASSEMBLY_CALL = re.compile(r"\s(?:callq?|jmp|bl?|jal|tail|brasl\s+%r14,)[ \t]*\b(?:CFUNC\()?(\w+)")
_SYSTEM_CALL_ROW = re.compile(r"^(\d+)\s+(?:common|64)\s+\w+[ \t]+(\w+)", re.MULTILINE)


def read_assembly(text: str) -> ExtractedFile:
    """The entry points of an assembly file."""
    _, *parts = _ASSEMBLY_ENTRY.split(_COMMENT_OR_STRING.sub(" ", text))
    return ExtractedFile(
        [
            Definition(name, Linkage.GLOBAL, tuple(_ASSEMBLY_CALL.findall(body)))
            for name, body in zip(parts[::2], parts[1::2], strict=True)
        ]
    )


def read_system_calls(text: str) -> ExtractedFile:
    """The rows of a table of system calls, each as a macro that calls its entry point."""
    return ExtractedFile(
        [
            Definition(system_call_macro(int(number)), Linkage.MACRO, (entry,))
            for number, entry in _SYSTEM_CALL_ROW.findall(text)
        ]
    )


def read_c(text: str) -> ExtractedFile:
    """The functions, macros and pointer tables of a C file or header."""
    reader = _CReader()
    text = _COMMENT_OR_STRING.sub(" ", "\n" + text.replace("\\\n", " "))
    for macro in _MACRO.findall(text):
        reader.read_macro(*macro)
    for before, body in _top_level(_DIRECTIVE.sub("", text)):
        declarations, _, head = before.rpartition(";")
        reader.read_data(declarations, "")
        if declarator := body and _declarator(head):
            reader.read_function(declarator, body)
        else:
            reader.read_data(head, body)
    return reader.source


def _top_level(text: str) -> Iterator[tuple[str, str]]:
    """Each outermost block in braces, with the text between the previous one and it."""
    start = 0
    while (opening := text.find("{", start)) >= 0:
        line = text[opening : text.find("\n", opening)]
        if line.count("{") == line.count("}") > 0:
            end = opening + line.rindex("}") + 1
        else:
            closing = text.find("\n}", opening)
            end = len(text) if closing < 0 else closing + 2
        yield text[start:opening], text[opening:end]
        start = end
    yield text[start:], ""


def _declarator(head: str) -> re.Match[str] | None:
    """The name and parameters, if what precedes a block is the head of a function."""
    if not head.rstrip().endswith(")"):
        return None
    found = [each for each in _DECLARATOR.finditer(head) if not _ANNOTATION.fullmatch(each[1])]
    return found[-1] if found and found[-1][1] not in _KEYWORDS else None


class _CReader:
    """Collects the definitions and stores of one file, in the order of its text."""

    def __init__(self) -> None:
        self.source = ExtractedFile()
        self._called: set[str] = set()
        self._functions: set[str] = set()

    def read_macro(self, name: str, parameters: str, body: str, alias: str) -> None:
        slots = {each: parameter_slot(name, at) for at, each in enumerate(_split(parameters))}
        calls = (alias,) if alias else self._read_code(f"{body};", slots)
        self.source.definitions.append(Definition(name, Linkage.MACRO, calls))

    def read_data(self, head: str, initialiser: str) -> None:
        self._read_code(head + initialiser, {})
        if table := initialiser and _TABLE.search(head):
            slot = field_slot(table[1])
            self.source.stores.update((name, slot) for name in _TABLE_ENTRY.findall(initialiser))

    def read_function(self, declarator: re.Match[str], body: str) -> None:
        name, parameters = declarator[1], _split(declarator[2])
        if _SYSCALL_DEFINE.fullmatch(name):
            name = f"sys_{parameters[0]}"
        elif _NAMES_ITS_FUNCTION.fullmatch(name):
            name = parameters[0]
        slots = {
            pointer[1] or pointer[2]: parameter_slot(name, at)
            for at, parameter in enumerate(parameters)
            if (pointer := _POINTER_PARAMETER.search(parameter))
        }
        calls = self._read_code(body, slots)
        last_statement = body.rpartition(";")[0].rpartition(";")[2]
        last = {*_RETURNED_CALL.findall(body), *_CALLED_NAME.findall(last_statement)}
        tail_calls = tuple(call for call in calls if call.lstrip(".") in last)
        self._functions.add(name)
        linkage = _linkage(declarator.string[: declarator.start()])
        self.source.definitions.append(Definition(name, linkage, calls, tail_calls))

    def _read_code(self, code: str, parameters: Mapping[str, str]) -> tuple[str, ...]:
        """What the code calls. The pointers that it stores or passes on are noted as well."""
        calls: set[str] = set()
        for member, name, index, text in _CALL.findall(code):
            if name in _KEYWORDS:
                continue
            arguments = _split(text)
            if name in _HOOK_CALLS:
                calls.add(field_slot(arguments[0].removeprefix("kvm_x86_")))
            elif name in _HOOK_STORES:
                self.source.stores.add((arguments[-1], field_slot(arguments[0])))
            elif name.startswith("INDIRECT_CALL_"):
                calls.update(each for text in arguments[:3] for each in _values(text))
            else:
                is_slot = member or index or f"(*{name})" in code
                calls.add(parameters.get(name) or (field_slot(name) if is_slot else name))
                calls.update(_assigned_to(name, code))
                if not member:
                    self._note_arguments(name, arguments, code, parameters)
        for member, value in _MEMBER_STORE.findall(code):
            if pointer := parameters.get(value) or self._function_in(value, code):
                self.source.stores.add((pointer, field_slot(member)))
        self._called |= calls
        return tuple(calls)

    def _note_arguments(
        self, function: str, arguments: list[str], code: str, parameters: Mapping[str, str]
    ) -> None:
        for at, argument in enumerate(arguments):
            slot, bare = parameter_slot(function, at), argument.strip("&()")
            if pointer := parameters.get(bare) or self._function_in(bare, code):
                self.source.stores.add((pointer, slot))
            elif slot in self._called:
                # Only here is a variable or member known to hold a function.
                pointers = (*_values(argument), *_assigned_to(bare, code))
                self.source.stores.update((pointer, slot) for pointer in pointers)

    def _function_in(self, expression: str, code: str) -> str | None:
        """The expression, if it looks like the name of a function rather than of a variable."""
        if expression in self._functions:
            return expression
        if "_" not in expression or not expression.isidentifier() or expression.isupper():
            return None
        return None if f"*{expression}" in code or f" {expression} =" in code else expression


def _linkage(qualifiers: str) -> Linkage:
    if "inline" in qualifiers and "noinline" not in qualifiers:
        return Linkage.INLINE
    return Linkage.STATIC if "static" in qualifiers else Linkage.GLOBAL


def _assigned_to(variable: str, code: str) -> list[str]:
    """The functions and slots that the code copies into a variable or member."""
    _, *assignments = code.split(f"{variable} = ")
    return [value for each in assignments for value in _values(each.partition(";")[0])]


def _values(expression: str) -> list[str]:
    """The function or slot that an expression ends with; one for each branch of a `?:`."""
    return [
        field_slot(name) if member or index else name
        for member, name, index in _VALUE.findall(expression)
    ]


def _split(arguments: str) -> list[str]:
    """Split at the commas that are not inside parentheses."""
    if "(" in arguments:
        arguments = _NESTED.sub(lambda nested: nested[0].replace(",", " "), arguments)
    return [argument.strip() for argument in arguments.split(",")]
