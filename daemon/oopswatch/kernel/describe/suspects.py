"""Whose code a crash probably is. The function that notices a fault is often not its cause.

The frames of all stacks are grouped by source folder, and the groups are ranked by evidence that
names no subsystem. tools/fit_weights.py fits the weights to the files that real fixes changed.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from operator import mul
from typing import NamedTuple

from oopswatch.kernel.describe.source_file import in_tree
from oopswatch.kernel.events.call_stacks import stacks_of
from oopswatch.kernel.events.crash import Crash, Frame, Suspect
from oopswatch.kernel.events.doubts import Doubt
from oopswatch.kernel.linux.functions import is_dispatcher, is_machinery, layer_of, name_of
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernelmap import KernelMap, Users

MAX_SUSPECTS = 3

SERVICE = 4
"""Code that this bit length of other subsystems call, so eight or more, is a service."""

_MAX_FRAMES = 24
_MAX_OTHER_FRAMES = 12
_MAX_OTHER_STACKS = 4
_UNKNOWN_DEPTH = 3
"""How deep in the tree a module is taken to be if the map lacks it."""

_WORK = lazy_regex(r"\nWorkqueue: \S* +([\w.]+)(?: \[([\w-]+))?")
_SYMBOL = lazy_regex(r"\b([A-Za-z_][\w.]*)\+0x\w+/0x\w+(?: \[([\w-]+))?")
_UNLOADED = lazy_regex(r"\[last unloaded: ([\w-]+)")
_WORD = lazy_regex(r"[a-z][a-z0-9]{2,}")


class Evidence(NamedTuple):
    """What speaks for or against one folder's code. The defaults are the fitted weights."""

    blamed: float = 0.59
    """It has the function in the title."""
    blamed_by_assertion: float = -1.08
    depth: float = -1.11
    """The logarithm of how many frames come before its first."""
    frames: float = 0.27
    """The logarithm of how many frames it has in all stacks."""
    only_elsewhere: float = -1.0
    """It is not in the first stack."""
    in_other_stack: float = 0.13
    first_of_other_stack: float = 0.63
    """It is the first that is no service, where the memory was freed or the other lock taken."""
    first_own: float = -0.14
    """It is the first in the first stack whose file is no service."""
    function_users: float = -0.08
    """This and the next are how widely it is used, as the map has it."""
    file_users: float = -0.17
    callee_users: float = 0.21
    """Those of the function in another folder that it called."""
    path_depth: float = 0.16
    module: float = 1.18
    machinery: float = -1.17
    """It has only code for reporting, locking, allocating or dispatching."""
    work: float = 1.4
    """It has the function on the `Workqueue:` line."""
    named: float = 0.11
    """The kernel's message, or the task's name, has the name of its folder, file or module."""
    is_callback: float = 0.57
    """It is innermost, and no other subsystem calls its function."""
    in_assembly: float = -0.4
    by_pointer: float = 0.28
    """No other subsystem calls the function by which the stack enters it."""
    is_first_module: float = -0.43
    service_by_assertion: float = -0.09
    folder_users: float = -0.02
    outer_machinery: float = -0.86
    """The stack enters it through machinery."""
    kin: float = -0.32
    """The logarithm of how many candidates its parent folder has."""
    is_guess: float = -0.71
    """The map lacks its function."""
    unloaded: float = 0.32
    out_of_tree: float = 2.0
    """Set by judgement: no fix in the kernel's history changes such a module."""


WEIGHTS = Evidence()


class _Code(NamedTuple):
    """A function, and what the map knows of it."""

    function: str
    module: str | None
    file: str | None
    users: Users
    is_machinery: bool
    place: str
    """Its folder, or else its module. Empty if neither is known."""
    is_guess: bool = False
    """Whether the file is only that of functions with similar names."""


@dataclass(slots=True)
class Candidate:
    """The frames of one folder."""

    code: _Code
    """The innermost function, or the innermost that is no machinery."""
    depth: int
    callee: _Code | None
    entry: _Code
    frames: int = 0
    labels: list[str] = field(default_factory=list)
    """Of the further stacks that it is in."""
    leads: str | None = None
    """The label of a further stack in which it is the first that is no service."""


def suspects_of(crash: Crash, kernel_map: KernelMap) -> tuple[Suspect, ...]:
    """The most likely first. A crash that is in no code has none."""
    ranked = sorted(candidates_of(crash, kernel_map), key=lambda each: -score(each[1], WEIGHTS))
    plausible = [each for each in ranked if not each[1].machinery or each is ranked[0]]
    return tuple(_suspect(*each, kernel_map) for each in plausible[:MAX_SUSPECTS])


def driver_suspect(driver: str, kernel_map: KernelMap) -> Suspect:
    """The driver that a machine fault's message names. The watchdog only noticed."""
    name = driver.replace("-", "_")
    file = kernel_map.file_of(f"{name}_probe") or kernel_map.file_like(f"{name}_probe")
    subsystem = kernel_map.subsystem_of(file) if file else None
    return Suspect(None, name, file, subsystem and subsystem.name, "the driver of the device")


def score(evidence: Iterable[float], weights: Iterable[float]) -> float:
    """The logarithm of the odds that the fix is in a folder, up to a constant."""
    return sum(map(mul, evidence, weights))  # type: ignore[no-any-return]


def candidates_of(crash: Crash, kernel_map: KernelMap) -> list[tuple[Candidate, Evidence]]:
    """Each folder or module that the report mentions, with the evidence about it."""
    stacks, found = stacks_of(crash), dict[str, Candidate]()
    own = list(_codes(stacks.frames, _MAX_FRAMES, crash, kernel_map))
    if crash.function and all(each.function != crash.function for each in own):
        own[:0] = _codes([Frame(crash.function)], 1, crash, kernel_map)
    _add(found, own, None)
    in_first = set(found)
    first_own = _first_own(own)
    first_module = next((each.place for each in own if each.module), None)
    for trace in stacks.others[:_MAX_OTHER_STACKS]:
        _add(found, list(_codes(trace.frames, _MAX_OTHER_FRAMES, crash, kernel_map)), trace.label)
    quoted = [*stacks.callees[-2:], *map(_symbol, _SYMBOL.finditer(crash.message or ""))]
    stated = list(_codes(quoted, _MAX_OTHER_FRAMES, crash, kernel_map))
    _add(found, [each for each in stated if each.place not in found], "")
    line = _WORK.search(crash.report)
    work = list(_codes([_symbol(line)] if line else (), 1, crash, kernel_map))
    _add(found, [each for each in work if each.place not in found], "")
    unloaded = line[1] if (line := _UNLOADED.search(crash.report)) else None
    if unloaded and (Doubt.NO_SYMBOL in crash.doubts or (crash.kind == "page-fault" and not own)):
        _add(found, [_Code("", unloaded, None, Users(), False, unloaded)], "")
    words = set(_WORD.findall(f"{crash.message} {crash.comm}".lower()))
    kin = Counter(place.rpartition("/")[0] or place for place in found)
    is_assertion = crash.source_line is not None
    return [
        (
            each,
            Evidence(
                blamed=(is_blamed := code.function == crash.function),
                blamed_by_assertion=is_blamed and is_assertion,
                depth=math.log1p(each.depth),
                frames=math.log(each.frames),
                only_elsewhere=place not in in_first,
                in_other_stack=bool(each.labels),
                first_of_other_stack=bool(each.leads),
                first_own=place == first_own,
                function_users=code.users.function,
                file_users=code.users.file,
                callee_users=each.callee.users.function if each.callee else 0,
                path_depth=min(code.file.count("/"), _UNKNOWN_DEPTH)
                if code.file
                else _UNKNOWN_DEPTH,
                module=code.module is not None,
                machinery=code.is_machinery,
                work=any(function.place == place for function in work),
                named=not words.isdisjoint(_names(code)),
                is_callback=not code.users.function and each.depth == 0,
                in_assembly=(code.file or "").endswith(".S"),
                by_pointer=not each.entry.users.function and place in in_first,
                is_first_module=place == first_module,
                service_by_assertion=is_assertion * code.users.file,
                folder_users=code.users.folder,
                outer_machinery=each.entry.is_machinery,
                kin=math.log(kin[place.rpartition("/")[0] or place]),
                is_guess=code.is_guess,
                unloaded=unloaded is not None and code.module == unloaded,
                out_of_tree=code.module in crash.out_of_tree,
            ),
        )
        for place, each in found.items()
        for code in [each.code]
    ]


def _codes(
    frames: Sequence[Frame], most: int, crash: Crash, kernel_map: KernelMap
) -> Iterator[_Code]:
    frames = list(islice((each for each in frames if each.reliable and not each.doubtful), most))
    codes = []
    for frame in frames:
        is_blamed = crash.file and name_of(frame.function) == crash.function
        path = crash.file if is_blamed else frame.file
        is_foreign = frame.module in crash.out_of_tree
        codes.append(_code(kernel_map, frame.function, frame.module, path, is_foreign))
    for at, code in enumerate(codes):
        if not (code.file or code.module in crash.out_of_tree):
            code = _by_neighbours(code, codes[max(at - 2, 0) : at + 3], crash, kernel_map)
        if code.place or code.function == crash.function:
            yield code if code.place else code._replace(place=code.function)


def _by_neighbours(
    code: _Code, near: Sequence[_Code], crash: Crash, kernel_map: KernelMap
) -> _Code:
    """Place a function that has several files, is in an oddly named module, or is unknown."""
    is_in_tree = crash.modules or (crash.kernel and "O" not in (crash.tainted or ""))
    others = [each.function for each in near if each is not code]
    module = None if is_in_tree else code.module
    fellows = (each.file for each in near if each.file and each.module == code.module)
    path = kernel_map.file_of(code.function, others, module=module, arch=crash.arch)
    guess = next(fellows, None) if code.module and not path else None
    if not (path or code.module or kernel_map.function(code.function)):
        # The kernel calls a driver by pointer. Any other new function is near its caller.
        callers = near[near.index(code) + 1 :][:1]
        direct = (each for each in callers if not kernel_map.calls_by_pointer(each.function))
        guess = next((each.file for each in direct), None)
    placed = _code(kernel_map, code.function, code.module, path or guess, False)
    return placed._replace(is_guess=True) if guess else placed


@lru_cache(maxsize=8192)
def _code(
    kernel_map: KernelMap, symbol: str, module: str | None, path: str | None, is_foreign: bool
) -> _Code:
    name = name_of(symbol)
    file = in_tree(path, name, kernel_map) if path else None
    # Some builds print a path from the folder in which they ran.
    file = file if "/" in (file or "") else kernel_map.file_of(name, module=module) or file
    is_guess = not (file or is_foreign or kernel_map.function(name))
    file = kernel_map.file_like(name) if is_guess else file
    users = kernel_map.users(name) if file and not is_foreign else Users()
    # What is in a shared header is part of whatever includes it.
    folder = file.rpartition("/")[0] if file and "include/" not in file else ""
    place = (module if is_foreign else folder) or module or ""
    is_plumbing = is_machinery(name) or is_dispatcher(name) or layer_of(name) > 1
    return _Code(name, module, file, users, is_plumbing, place, is_guess and bool(file))


def _symbol(found: re.Match[str]) -> Frame:
    return Frame(found[1], module=found[2])


def _add(found: dict[str, Candidate], stack: Sequence[_Code], label: str | None) -> None:
    """Count a stack's frames. `label` is None for the first stack."""
    callee = None
    for depth, code in enumerate(stack):
        each = found.get(code.place)
        if each is None:
            each = found[code.place] = Candidate(code, depth, callee, code)
        elif each.code.is_machinery and not code.is_machinery:
            each.code = code
        if label is None and callee is each.entry:
            each.entry = code
        if label and label not in each.labels:
            each.labels.append(label)
        each.frames += 1
        callee = code
    if label and (first := _first_own(stack)):
        found[first].leads = label


def _first_own(stack: Sequence[_Code]) -> str | None:
    own = (each for each in stack if each.users.file < SERVICE and not each.is_machinery)
    return next((each.place for each in own), None)


@lru_cache(maxsize=2048)
def _names(code: _Code) -> list[str]:
    parts = (code.file or "").removesuffix(".c").split("/")[1:][-2:]
    return [*parts, code.module or ""]


def _suspect(candidate: Candidate, evidence: Evidence, kernel_map: KernelMap) -> Suspect:
    code = candidate.code
    subsystem = kernel_map.subsystem_of(code.file) if code.file else None
    reasons = islice(_reasons(candidate, evidence), 2)
    return Suspect(
        function=code.function or None,
        module=code.module,
        file=code.file,
        subsystem=subsystem and subsystem.name,
        reason="; ".join(reasons) or "further down the stack",
        is_service=code.users.file >= SERVICE,
    )


def _reasons(candidate: Candidate, evidence: Evidence) -> Iterator[str]:
    callee = candidate.callee
    if evidence.blamed:
        yield "where it crashed"
    elif callee and not evidence.only_elsewhere:
        is_service = max(callee.users.function, callee.users.file) >= SERVICE
        yield f"called {callee.function}" + (", which many subsystems use" if is_service else "")
    if evidence.out_of_tree:
        yield "an out-of-tree module"
    if evidence.unloaded:
        yield "the last module unloaded"
    if candidate.labels:
        yield f'under "{candidate.leads or candidate.labels[0]}"'
    if evidence.work:
        yield "its work item was running"
    if evidence.named and not evidence.blamed:
        yield "named in the report"
