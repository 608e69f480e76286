"""Joins what was read from each file into one call graph, and drops what no stack could show."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from oopswatch.kernelmap.extract import Definition, ExtractedFile
from oopswatch.kernelmap.names import (
    Linkage,
    Node,
    field_slot,
    is_slot,
    parameter_slot,
    source_name,
)

_Edge = tuple[str, str]

_SYSCALL_TABLE = field_slot("sys_call_table")
_INITCALLS = parameter_slot("do_one_initcall", 0)
_THREAD_STARTS = (parameter_slot("kernel_thread", 0), parameter_slot("user_mode_thread", 0))

_HIDDEN_CALLS = {
    **dict.fromkeys(
        (
            *("do_syscall_64", "x64_sys_call", "ia32_sys_call", "do_syscall_32_irqs_on"),
            *("invoke_syscall", "ret_fast_syscall", "system_call_exception", "do_trap_ecall_u"),
            *("__do_syscall", "do_syscall"),
        ),
        (_SYSCALL_TABLE,),
    ),
    **dict.fromkeys(("ret_from_fork", "ret_from_kernel_thread"), _THREAD_STARTS),
    "__rpm_callback": tuple(map(field_slot, ("runtime_suspend", "runtime_resume", "runtime_idle"))),
    "dpm_run_callback": tuple(
        field_slot(step + phase)
        for step in ("suspend", "resume", "freeze", "thaw", "poweroff", "restore")
        for phase in ("", "_early", "_late", "_noirq")
    ),
}
"""Calls through generated tables, saved registers or returned pointers, which reading misses."""

_HIDDEN_STORES = (
    (re.compile(r"sys_\w+"), _SYSCALL_TABLE),
    (re.compile(r"(?:module_init|\w+_initcall(?:_sync)?)#0"), _INITCALLS),
    (re.compile(r"module_exit#0"), field_slot("exit")),
    (re.compile(r"\w+_show"), field_slot("show")),
    (re.compile(r"\w+_store"), field_slot("store")),
)
"""What linker sections and token pasting, as in DEVICE_ATTR_RW, put into a slot."""

_UBIQUITOUS = re.compile(
    r"_*(?:(?:pr|dev|netdev|netif|drm)_(?:emerg|alert|crit|err|warn|notice|info|debug|dbg|cont)\w*"
    r"|printk\w*|(?:VM_)?(?:WARN|BUG)\w*|(?:un)?likely|instrument_\w+|k[acm]+san_check_\w+"
    r"|(?:min|max|clamp)(?:_t)?|(?:READ|WRITE)_ONCE|FIELD_\w+|BUILD_BUG\w*|compiletime_\w+|ASSERT"
    r"|[bl]e\d+_to_cpu|cpu_to_[bl]e\d+|(?:hton|ntoh)[sl]|(?:read|write)[bwlq](?:_relaxed)?|dprintk"
    r"|(?:set|clear|test)_bit|atomic(?:64)?_(?:read|set|inc|dec)|INIT_LIST_HEAD|list_empty"
    r"|lockdep_assert\w*|rcu_dereference\w*|container_of|ARRAY_SIZE)"
)
"""Messages, checks and accessors. They are called everywhere, and tell nothing about a stack."""


_SHARED_HEADER = re.compile(r"(?:arch/\w+/)?include/")

_MAX_CALLS_TO_INLINE = 3
"""A global function with no more calls is small enough to be inlined within its file."""

_MAX_CALLERS_OF_TAIL = 8
"""A function with more callers is a common helper, and not the body of a wrapper."""


class Linker:
    """Takes the files of one tree after another. A later tree's paths replace an earlier one's."""

    def __init__(self) -> None:
        self._nodes: defaultdict[str, Node] = defaultdict(Node)
        self._stores: set[_Edge] = set()
        self._tail_calls: set[_Edge] = set()
        self._in_shared_headers: set[str] = set()

    def add_tree(self, files: Iterable[tuple[str, ExtractedFile]]) -> None:
        """Add each file, under its path in the tree."""
        places: defaultdict[str, list[tuple[bool, str]]] = defaultdict(list)
        foreign_stores: set[_Edge] = set()
        for path, source in files:
            names = [self._define(definition) for definition in source.definitions]
            for name, definition in zip(names, source.definitions, strict=True):
                if definition.linkage != Linkage.MACRO:
                    places[name].append((definition.linkage == Linkage.INLINE, path))
            if _SHARED_HEADER.match(path):
                self._in_shared_headers.update(names)
            stores = {(_normalised(pointer), _normalised(slot)) for pointer, slot in source.stores}
            own = set(names)
            local = {store for store in stores if store[0] in own or is_slot(store[0])}
            self._stores |= local
            foreign_stores |= stores - local
        self._stores.update(store for store in foreign_stores if self._is_global(store[0]))
        for name, found in places.items():
            # Beside a real function, an inline one is the stub for when it is configured out.
            only_inline = min(found)[0]
            self._nodes[name].files = tuple({path for kind, path in found if kind == only_inline})

    def link(self, is_whole_kernel: bool) -> dict[str, Node]:
        """The graph. In a whole kernel, a name that nothing defines or calls can be left out."""
        nodes = self._nodes
        for name in _HIDDEN_CALLS.keys() & nodes.keys():
            nodes[name].calls = _merged(nodes[name].calls, _HIDDEN_CALLS[name], name)
        callers = Counter(callee for node in nodes.values() for callee in node.calls)
        stores = self._all_stores(callers)
        if is_whole_kernel:
            called_slots = _leading_to(filter(is_slot, callers), stores)
            stores = {store for store in stores if store[1] in called_slots}
        ends = {slot for _, slot in stores} | set(filter(self._has_frame, nodes))
        if not is_whole_kernel:
            ends |= callers.keys() - nodes.keys()
        calls = ((name, callee) for name in nodes.keys() - ends for callee in nodes[name].calls)
        useful = _leading_to(ends, calls)
        for pointer, slot in stores:
            nodes[pointer].slots += (slot,)
        kept = useful | {name for name, node in nodes.items() if node.files or node.slots}
        graph = {name: nodes[name] for name in kept}
        sizes = _slot_sizes(graph)
        for name, node in graph.items():
            node.calls = node.frameless_calls = tuple(useful.intersection(node.calls))
            if node.linkage == Linkage.GLOBAL and len(node.calls) > _MAX_CALLS_TO_INLINE:
                tail_calls = (each for each in node.calls if (name, each) in self._tail_calls)
                node.frameless_calls = tuple(tail_calls)
            node.references = sizes[name] if is_slot(name) else callers[name]
        return graph

    def _define(self, definition: Definition) -> str:
        name = _normalised(definition.name)
        node = self._nodes[name]
        node.linkage = min(node.linkage, definition.linkage)
        node.calls = _merged(node.calls, definition.calls, name)
        self._tail_calls.update((name, each) for each in _merged((), definition.tail_calls, name))
        return name

    def _is_global(self, name: str) -> bool:
        return name in self._nodes and self._nodes[name].linkage == Linkage.GLOBAL

    def _has_frame(self, name: str) -> bool:
        """One driver's static `readl` does not make a function of everybody's inline one."""
        is_static = self._nodes[name].linkage == Linkage.STATIC
        return self._is_global(name) or (is_static and name not in self._in_shared_headers)

    def _all_stores(self, callers: Mapping[str, int]) -> set[_Edge]:
        """A wrapper that ends in a jump leaves no frame, so its callee shares its slots."""
        names = {*self._nodes, *(slot for _, slot in self._stores)}
        stores = self._stores | set(_hidden_stores(names))
        bodies = _grouped(
            (wrapper, body)
            for wrapper, body in self._tail_calls
            if callers[body] <= _MAX_CALLERS_OF_TAIL
            and body in self._nodes
            and self._has_frame(body)
        )
        return stores | {(body, slot) for name, slot in stores for body in bodies.get(name, ())}


def _normalised(name: str) -> str:
    function, mark, position = name.partition("#")
    return sys.intern(name if name.startswith(".") else source_name(function) + mark + position)


@cache
def _callee(name: str) -> str | None:
    return None if _UBIQUITOUS.fullmatch(name) else _normalised(name)


def _merged(known: tuple[str, ...], more: Iterable[str], caller: str) -> tuple[str, ...]:
    return tuple({*known, *filter(None, map(_callee, more))} - {caller})


def _hidden_stores(names: Iterable[str]) -> Iterator[_Edge]:
    return ((name, slot) for name in names for rule, slot in _HIDDEN_STORES if rule.fullmatch(name))


def _grouped(edges: Iterable[_Edge]) -> dict[str, list[str]]:
    targets = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    return targets


def _closure(starts: Iterable[str], onward: Callable[[str], Iterable[str]]) -> set[str]:
    """The starts, and every name that is reached from them."""
    found = set(starts)
    pending = list(found)
    while pending:
        new = set(onward(pending.pop())) - found
        found |= new
        pending += new
    return found


def _leading_to(ends: Iterable[str], edges: Iterable[_Edge]) -> set[str]:
    """The ends, and every name from which the edges lead to one."""
    sources = _grouped((target, source) for source, target in edges)
    return _closure(ends, lambda name: sources.get(name, ()))


def _slot_sizes(graph: Mapping[str, Node]) -> Counter[str]:
    """How many functions can end up in each slot."""
    return Counter(
        slot
        for name, node in graph.items()
        if node.slots and not is_slot(name)
        for slot in _closure(node.slots, lambda slot: graph[slot].slots)
    )
