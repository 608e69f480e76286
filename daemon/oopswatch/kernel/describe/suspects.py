"""Whose code a crash probably is. The function that notices a fault is often not its cause.

The candidates are ranked by evidence that names no subsystem. tools/fit_weights.py fits the weights
to the files that real fixes changed.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import log, log1p
from operator import mul

from msgspec import Struct
from msgspec.structs import astuple

from oopswatch.kernel.describe.candidates import Candidate, candidates_in, file_of_module
from oopswatch.kernel.events.crash import Crash, Frame, Suspect
from oopswatch.kernel.linux.functions import is_machinery, name_of
from oopswatch.kernel.linux.regex import lazy_regex
from oopswatch.kernelmap import SERVICE, UBIQUITOUS, KernelMap

MAX_SUSPECTS = 3

_WORD = lazy_regex(r"[a-z][a-z0-9]{2,}")


class Evidence(Struct, frozen=True, gc=False):
    """What speaks for or against one candidate. The defaults are the weights."""

    blamed: float = 0.65
    """It has the function in the title."""
    blamed_by_assertion: float = -0.42
    depth: float = -1.23
    """The logarithm of how many frames come before its first."""
    depth_of_assertion: float = 0.33
    depth_of_leak: float = -0.73
    frames: float = 0.3
    """The logarithm of how many frames it has in all stacks."""
    only_elsewhere: float = -0.65
    """It is not in the first stack."""
    other_stacks: float = 0.67
    """The logarithm of how many further stacks it is in."""
    leads_other_stack: float = 0.38
    """It is the first that is no service, where the memory was freed or the other lock taken."""
    file_users: float = -0.26
    """How many subsystems call into its file, as a bit length."""
    popularity: float = -0.12
    """How many functions call its function, likewise."""
    callee_users: float = 0.16
    """How many subsystems call the function that it called, likewise."""
    by_pointer: float = 0.57
    """The stack enters it by a function that nothing calls by name."""
    module: float = 0.73
    machinery: float = -0.74
    """It has only code for reporting, locking, allocating or dispatching."""
    outer_machinery: float = -0.83
    """The stack enters it through machinery."""
    unknown: float = -1.16
    """The map lacks its function."""
    in_header: float = -1.05
    kin: float = -0.51
    """The logarithm of how many candidates its parent folder has."""
    work: float = 0.84
    """It has the function on the `Workqueue:` line."""
    named: float = 0.33
    """The kernel's message, or the task's name, has the name of its folder, file or module."""
    unloaded: float = 0.5
    out_of_tree: float = 2.5
    """These two are set by judgement: the reports that fixes quote seldom or never show them."""


WEIGHTS: tuple[float, ...] = astuple(Evidence())


def suspects_of(
    crash: Crash, noticed_in: Frame | None, kernel_map: KernelMap
) -> tuple[Suspect, ...]:
    """The most likely first. `noticed_in` is the function that the report's header names."""
    candidates = candidates_in(crash, kernel_map)
    ranked = sorted(
        zip(candidates, evidence_on(candidates, crash), strict=True),
        key=lambda each: -score(astuple(each[1]), WEIGHTS),
    )
    plausible = [each for each in ranked if not each[1].machinery or each is ranked[0]]
    suspects = [_suspect(*each, kernel_map) for each in plausible[:MAX_SUSPECTS]]
    if noticed_in and (last := _passed_over(noticed_in, suspects, kernel_map)):
        suspects[MAX_SUSPECTS - 1 :] = [last]
    return tuple(suspects)


def driver_suspect(driver: str, kernel_map: KernelMap) -> Suspect:
    """The driver that a machine fault's message names. The watchdog only noticed."""
    name = driver.replace("-", "_")
    file = file_of_module(name, kernel_map) or kernel_map.file_like(f"{name}_probe")
    subsystem = kernel_map.subsystem_of(file) if file else None
    return Suspect(None, name, file, subsystem and subsystem.name, "the driver of the device")


def score(evidence: Iterable[float], weights: Iterable[float]) -> float:
    """The logarithm of the odds that the fix is in a folder, up to a constant."""
    return sum(map(mul, evidence, weights))  # type: ignore[no-any-return]


def evidence_on(candidates: Sequence[Candidate], crash: Crash) -> Iterator[Evidence]:
    """What is known of each of a crash's candidates."""
    words = set(_WORD.findall(f"{crash.message} {crash.comm}".lower()))
    parents = [each.code.place.rpartition("/")[0] or each.code.place for each in candidates]
    kin, is_assertion = Counter(parents), crash.source_line is not None
    for each, parent in zip(candidates, parents, strict=True):
        code, file = each.code, each.code.file or ""
        is_blamed, depth = code.function == crash.function, log1p(each.depth)
        yield Evidence(
            blamed=is_blamed,
            blamed_by_assertion=is_blamed and is_assertion,
            depth=depth,
            depth_of_assertion=depth * is_assertion,
            depth_of_leak=depth * (crash.kind == "memory-leak"),
            frames=log(each.frames),
            only_elsewhere=not each.is_in_first_stack,
            other_stacks=log1p(len(each.labels)),
            leads_other_stack=bool(each.leads),
            file_users=code.users.file,
            popularity=code.popularity,
            callee_users=each.callee.users.function if each.callee else 0,
            by_pointer=each.entry.is_known and not each.entry.popularity,
            module=code.module is not None,
            machinery=code.is_machinery,
            outer_machinery=each.entry.is_machinery,
            unknown=not code.is_known,
            in_header="include/" in file,
            kin=log(kin[parent]),
            work=each.runs_work,
            named=code.module in words or not words.isdisjoint(file[:-2].split("/")[1:][-2:]),
            unloaded=each.was_unloaded,
            out_of_tree=code.module in crash.out_of_tree,
        )


def _passed_over(frame: Frame, others: Sequence[Suspect], kernel_map: KernelMap) -> Suspect | None:
    """A header's function that the title skips as machinery. Its own code can be wrong too."""
    name = name_of(frame.function)
    if not is_machinery(name) or kernel_map.users(name).function >= UBIQUITOUS:
        return None
    file = kernel_map.file_of(name, module=frame.module)
    if not file or not others or any(each.file == file for each in others):
        return None
    subsystem = kernel_map.subsystem_of(file)
    reason = "where the kernel noticed"
    return Suspect(name, frame.module, file, subsystem and subsystem.name, reason, is_service=True)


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
        is_service=code.is_service,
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
