"""How widely each function, file and folder is used: what many subsystems call is a service."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache, reduce
from operator import or_
from posixpath import dirname

from oopswatch.kernelmap.maintainers import Maintainers
from oopswatch.kernelmap.names import Node, Users

_MAX_WRAPPERS = 4
"""How many macros and inline functions may lie between a subsystem and what it uses."""


def users_of(graph: Mapping[str, Node], maintainers: Maintainers) -> dict[str, Users]:
    """For each function, how many other subsystems call it, its file and its folder."""
    numbers: dict[str, int] = {}

    @cache
    def owner(path: str) -> int:
        """Sets of subsystems are bit masks."""
        subsystem = maintainers.subsystem_of(path)
        return 1 << numbers.setdefault(subsystem.name if subsystem else dirname(path), len(numbers))

    own = {
        name: reduce(or_, map(owner, node.files))
        for name, node in graph.items()
        if node.files and not node.files[0].endswith(".h")
    }
    callers: dict[str, int] = defaultdict(int)
    wrappers = [name for name in graph if name not in own]
    for names in (own, *[wrappers] * _MAX_WRAPPERS):
        for name in names:
            # The callers of namesakes cannot be told apart, and would all count for each.
            if len(graph[name].files) < 2 and (mask := own.get(name) or callers.get(name)):
                for callee in graph[name].calls:
                    callers[callee] |= mask
    of_place: dict[str, int] = defaultdict(int)
    for name, mask in own.items():
        if len(files := graph[name].files) == 1:
            for place in (files[0], dirname(files[0])):
                of_place[place] |= callers[name] & ~mask

    def counted(name: str, file: str) -> Users:
        masks = callers[name] & ~own.get(name, 0), of_place[file], of_place[dirname(file)]
        return Users(*(each.bit_count().bit_length() for each in masks))

    return {name: counted(name, node.files[0]) for name, node in graph.items() if node.files}
