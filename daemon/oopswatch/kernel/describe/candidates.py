"""The source folders that a crash's stacks pass through. Its suspects are chosen among them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, chain, takewhile

from msgspec import Struct

from oopswatch.kernel.describe.source_file import in_tree
from oopswatch.kernel.events.call_stacks import stacks_of
from oopswatch.kernel.events.crash import Crash, Frame
from oopswatch.kernel.events.doubts import Doubt
from oopswatch.kernel.linux.functions import (
    crosses_to_user,
    is_dispatcher,
    is_machinery,
    layer_of,
    name_of,
    serves_interrupt,
)
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernelmap import SERVICE, KernelMap, Users, for_architecture

_MAX_FRAMES = 24
_MAX_OTHER_FRAMES = 12
_MAX_OTHER_STACKS = 4
_NEIGHBOURS = 2
_CACHED_CRASHES = 512
_CACHED_FUNCTIONS = 8192

_WORK = lazy_regex(r"\nWorkqueue: \S* +([\w.]+)(?: \[([\w-]+))?")
_SYMBOL = lazy_regex(r"\b([A-Za-z_][\w.]*+)\+0x\w+/0x\w+(?: \[([\w-]+))?")
_UNLOADED = lazy_regex(r"\[last unloaded: ([\w-]+)")


class Code(Struct, frozen=True, gc=False):
    """A function, and what the map knows of it."""

    function: str
    module: str | None
    file: str | None
    place: str
    """Its folder, or else its module. Empty if neither is known."""
    users: Users = Users()
    is_machinery: bool = False
    is_known: bool = False
    """Whether the map has it. If not, its file may be only a guess."""
    popularity: int = 0

    @property
    def is_service(self) -> bool:
        """Whether many subsystems call into its file, or include it."""
        return self.users.file >= SERVICE or "include/" in (self.file or "")


class Candidate(Struct, gc=False):
    """The frames of one folder."""

    code: Code
    """The innermost function, or the innermost that is no machinery."""
    depth: int
    callee: Code | None
    """The function in another folder that it called."""
    entry: Code
    """The function by which the stack enters it."""
    is_in_first_stack: bool
    frames: int = 0
    labels: tuple[str, ...] = ()
    """Of the further stacks that it is in."""
    leads: str | None = None
    """The label of a further stack in which it is the first that is no service."""
    runs_work: bool = False
    was_unloaded: bool = False


class _CrashFacts(Struct, frozen=True, gc=False):
    """What else of a crash decides where its functions are."""

    function: str | None
    file: str | None
    arch: str | None
    out_of_tree: tuple[str, ...]
    has_unlisted_modules: bool
    """Whether some module is out of tree, and the report does not say which."""


def candidates_in(crash: Crash, kernel_map: KernelMap) -> list[Candidate]:
    """Each folder or module that the report mentions, those of its first stack first."""
    stacks = stacks_of(crash)
    # What an interrupt came in on had no part in what its handler did.
    handler = takewhile(lambda each: not serves_interrupt(each.function), stacks.frames)
    first = _certain(handler, _MAX_FRAMES)
    if crash.function and all(name_of(each.function) != crash.function for each in first):
        first = (Frame(crash.function), *first)
    others = stacks.others[:_MAX_OTHER_STACKS]
    quoted = _SYMBOL.findall(crash.message or "")
    stated = [
        *stacks.callees[-2:],
        *(Frame(name, module=module or None) for name, module in quoted),
    ]
    line = _WORK.search(crash.report)
    frames = (
        first,
        *(_certain(each.frames, _MAX_OTHER_FRAMES) for each in others),
        _certain(stated, _MAX_OTHER_FRAMES),
        (Frame(line[1], module=line[2]),) if line else (),
    )
    is_unlisted = "O" in (crash.tainted or "") and not crash.modules
    facts = _CrashFacts(crash.function, crash.file, crash.arch, crash.out_of_tree, is_unlisted)
    own, *further, named, work = _codes(frames, facts, kernel_map)
    found: dict[str, Candidate] = {}
    _count(found, own, None)
    for stack, trace in zip(further, others, strict=True):
        _count(found, stack, trace.label)
    for stack in (named, work):
        _count(found, [each for each in stack if each.place not in found], "")
    for each in work:
        found[each.place].runs_work = True
    if line := _UNLOADED.search(crash.report):
        if Doubt.NO_SYMBOL in crash.doubts or (crash.kind == "page-fault" and not own):
            _count(found, [Code("", line[1], None, line[1])], "")
        for candidate in found.values():
            candidate.was_unloaded = candidate.code.module == line[1]
    return list(found.values())


def file_of_module(module: str, kernel_map: KernelMap) -> str | None:
    """Where a module starts, if it names that function after itself, as most do."""
    starts = (f"{module}_{each}" for each in ("probe", "init", "init_module"))
    return next(filter(None, map(kernel_map.file_of, starts)), None)


def _certain(frames: Iterable[Frame], most: int) -> tuple[Frame, ...]:
    return tuple([each for each in frames if each.reliable and not each.doubtful][:most])


def _count(found: dict[str, Candidate], stack: Sequence[Code], label: str | None) -> None:
    """Count a stack's frames. `label` is None for the first stack."""
    callee = None
    for depth, code in enumerate(stack):
        each = found.get(code.place)
        if each is None:
            each = found[code.place] = Candidate(code, depth, callee, code, label is None)
        elif each.code.is_machinery and not code.is_machinery:
            each.code = code
        if label is None and callee is each.entry:
            each.entry = code
        if label and label not in each.labels:
            each.labels += (label,)
        each.frames += 1
        callee = code
    own = (each for each in stack if not (each.is_service or each.is_machinery))
    if label and (first := next(own, None)):
        found[first.place].leads = label


@lru_cache(_CACHED_CRASHES)
def _codes(
    stacks: tuple[tuple[Frame, ...], ...], crash: _CrashFacts, kernel_map: KernelMap
) -> list[list[Code]]:
    """The functions of each stack that have a place. A bug mostly comes again with the same."""
    foreign, blamed = crash.out_of_tree, crash.function if crash.file else None
    known = [
        [
            _code(kernel_map, name, each.module, path, each.module in foreign)
            for each in stack
            for name in [name_of(each.function)]
            for path in [crash.file if name == blamed else each.file]
        ]
        for stack in stacks
    ]
    for codes in known:
        for at, code in enumerate(codes):
            if not (code.file or code.module in foreign):
                codes[at] = _placed(codes, at, chain(*known), crash, kernel_map)
    return [
        [
            each if each.place else Code(each.function, None, each.file, each.function)
            for each in codes
            if each.place or each.function == crash.function
        ]
        for codes in known
    ]


def _placed(
    stack: Sequence[Code],
    at: int,
    everyone: Iterable[Code],
    crash: _CrashFacts,
    kernel_map: KernelMap,
) -> Code:
    """Place a function that has several files, is in an oddly named module, or is unknown."""
    code, near = stack[at], stack[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1]
    known = kernel_map.function(code.function)
    fellows = (
        each.file for each in chain(near, everyone) if each.file and each.module == code.module
    )
    file = None
    if known and not (code.module and crash.has_unlisted_modules):
        neighbours = [each.function for each in near if each is not code]
        file = kernel_map.file_of(code.function, neighbours, arch=crash.arch)
        file = file or _nearest(for_architecture(known.files, crash.arch), fellows)
    elif code.module:
        file = next(fellows, None) or file_of_module(code.module, kernel_map)
    elif at + 1 < len(stack) and not kernel_map.calls_by_pointer(stack[at + 1].function):
        # The kernel calls a driver by pointer. Any other new function is near its caller.
        file = stack[at + 1].file
    return _code(kernel_map, code.function, code.module, file, False)


def _nearest(paths: Sequence[str], others: Iterable[str]) -> str | None:
    """The path that shares the most folders with one of the others."""
    folders = set(chain.from_iterable(map(_folders, set(others))))
    return max(paths, key=lambda path: len(folders.intersection(_folders(path))), default=None)


def _folders(path: str) -> Iterable[str]:
    return accumulate(f"{each}/" for each in path.split("/")[:-1])


def _may_have_moved(stated: str, mapped: str) -> bool:
    """Whether a report's path can be the function's own, and not that of an inlined check."""
    one, other = stated.split("/"), mapped.split("/")
    return one[0] == other[0] or one[-1] == other[-1] or not mapped.endswith(".c")


@lru_cache(_CACHED_FUNCTIONS)
def _code(
    kernel_map: KernelMap, name: str, module: str | None, path: str | None, is_foreign: bool
) -> Code:
    mapped = kernel_map.file_of(name, module=module)
    file = in_tree(path, name, kernel_map) if path else None
    if mapped and not (file and "/" in file and _may_have_moved(file, mapped)):
        file = mapped
    # An out-of-tree module can be a vendor's build of one of the kernel's own.
    known = None if is_foreign and not mapped else kernel_map.function(name)
    file = file or (None if known or is_foreign else kernel_map.file_like(name))
    # What is in a shared header is part of whatever includes it.
    folder = file.rpartition("/")[0] if file and "include/" not in file else ""
    place = (module if is_foreign else folder) or module or ""
    is_plumbing = (
        is_machinery(name) or is_dispatcher(name) or crosses_to_user(name) or layer_of(name) > 1
    )
    if not (known and file):
        return Code(name, module, file, place, Users(), is_plumbing, bool(known))
    # The map counts no users for the file of a function that several files define.
    users = known.users._replace(file=max(known.users.function, known.users.file))
    return Code(name, module, file, place, users, is_plumbing, True, known.popularity)
