"""Where the blamed function is in the source tree, and whose subsystem that is."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from oopswatch.kernel.describe.stacks import Stack
from oopswatch.kernel.events.crash import Frame
from oopswatch.kernel.lex.token import Token
from oopswatch.kernel.linux.functions import plain_name
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernelmap import KernelMap, Linkage

_PATH_IN_HEADER = lazy_regex(r"(?<![\w./+@~-])([\w./+@~-]+\.(?:c|rs)):\d")
"""A header file is not taken: it holds the inline function or macro, not the function around it."""

_NEIGHBOURS = 2
"""How many frames on each side of a function can tell which of its namesakes it is."""


class SourceFile(NamedTuple):
    """Either is None if neither the report nor the kernel map can tell."""

    file: str | None = None
    subsystem: str | None = None


def locate(
    function: str | None,
    header: Token,
    stacks: Sequence[Stack],
    arch: str | None,
    kernel_map: KernelMap,
) -> SourceFile:
    """The file and subsystem of a blamed function. What the report says overrides the map."""
    if function is None:
        return SourceFile()
    frames, at = _find(function, stacks)
    is_innermost = function == header.function or (not header.function and at == 0 and frames)
    stated = _PATH_IN_HEADER.search(header.text) if is_innermost else None
    decoded = frames[at].file if frames else None
    path = stated[1] if stated else decoded if decoded and not decoded.endswith(".h") else None
    file = in_tree(path, function, kernel_map) if path else None
    file = file or _file_by_map(function, frames, at, arch, kernel_map) or path
    subsystem = kernel_map.subsystem_of(file) if file else None
    return SourceFile(file, subsystem.name if subsystem else None)


def _find(function: str, stacks: Sequence[Stack]) -> tuple[Sequence[Frame], int]:
    """The first stack that holds the function, and its place there."""
    for stack in stacks:
        for at, frame in enumerate(stack.path):
            if plain_name(frame.function) == function:
                return stack.path, at
    return (), 0


def in_tree(path: str, function: str, kernel_map: KernelMap) -> str | None:
    """The path from the root of its tree. Some builds print it from wherever they ran."""
    path, known = posixpath.normpath(path), kernel_map.function(function)
    for file in known.files if known else ():
        if f"/{path}".endswith(f"/{file}"):
            return file
    return None if posixpath.isabs(path) else path.rpartition("../")[2]


def _file_by_map(
    function: str, frames: Sequence[Frame], at: int, arch: str | None, kernel_map: KernelMap
) -> str | None:
    module = frames[at].module if frames else None
    others = _without(function, frames) if module else ()
    same_module = [each.function for each in others if each.module == module]
    if len(same_module) > 1 and not any(map(kernel_map.function, same_module)):
        # The map lacks this module, so it can only have a namesake of the function.
        return None
    near = frames[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1]
    neighbours = [each.function for each in _without(function, near)]
    file = kernel_map.file_of(function, neighbours, module=module, fellows=same_module, arch=arch)
    callers = _without(function, frames[at + 1 :])
    return None if callers and _is_namesake(function, callers[0].function, kernel_map) else file


def _without(function: str, frames: Sequence[Frame]) -> list[Frame]:
    return [each for each in frames if plain_name(each.function) != function]


def _is_namesake(function: str, caller: str, kernel_map: KernelMap) -> bool:
    """Whether the map's function of this name is a static one that `caller` cannot have called."""
    callee, outer = kernel_map.function(function), kernel_map.function(caller)
    if not (callee and outer) or callee.linkage is Linkage.GLOBAL:
        return False
    top_folders = {path.partition("/")[0] for path in callee.files}
    is_far = top_folders.isdisjoint(path.partition("/")[0] for path in outer.files)
    if not (is_far and callee.popularity and callee.files[0].endswith(".c")):
        return False
    return not (callee.slots or kernel_map.call(caller, function))
