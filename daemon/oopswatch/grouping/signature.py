"""What grouping knows of a crash."""

import re
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

from msgspec import Struct

from oopswatch.kernel import DAMAGE, Crash, Doubt, Frame, Suspect, is_machinery, name_of

MAX_CALLS = 32
"""Of a stack. Deeper ones are the entry code that every stack shares."""


_GARBLED = frozenset({Doubt.DAMAGED_HEADER, Doubt.DAMAGED_NAME, Doubt.DAMAGED_FRAME})
_WARN = "warning"
_ASSERTIONS = frozenset({_WARN, "bug"})
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")""")
_NUMBERS = re.compile(r"\d+")
_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"\d|^[a-f]{6,}$")


class Call(NamedTuple):
    """A reliable frame that is no part of the kernel's machinery for reporting."""

    function: str
    offset: int | None
    doubtful: bool


class Build(NamedTuple):
    """What tells one build of a kernel from another. What is unknown is empty."""

    release: str = ""
    number: str = ""
    banner: str = ""

    def is_same(self, other: "Build") -> bool:
        """Whether both name one build. Banners count only if both are known."""
        is_rebuilt = self.banner and other.banner and self.banner != other.banner
        return bool(self.release) and self[:2] == other[:2] and not is_rebuilt


class Owner(NamedTuple):
    """The suspect by which a crash is grouped: whose code led to the blamed function."""

    function: str
    places: tuple[str, ...]
    """Its folder and its module, as far as they are known."""
    is_service: bool
    module: str | None = None


class Signature(Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """The values of a crash that identify its bug. It is stored, so new fields need defaults."""

    keys: tuple[str, ...]
    """The title, then its aliases."""
    kind: str = ""
    severity: str = ""
    symptom: str | None = None
    function: str | None = None
    module: str | None = None
    """The one that `function` is in."""
    size: int | None = None
    """Of the function that faulted, in bytes."""
    owner: Owner | None = None
    places: tuple[str, ...] = ()
    """The folders and modules of its suspects, and the modules in its stack."""
    task: str | None = None
    """Only for a report that is cut off before its stack, and has nothing else to go by."""
    source_line: str | None = None
    message: str | None = None
    """A WARN's. The words of other reports vary too much."""
    code: str | None = None
    calls: tuple[Call, ...] = ()
    build: Build = Build()
    complete: bool = True
    ambiguous: bool = False
    doubts: tuple[str, ...] = ()

    @classmethod
    def of(cls, crash: Crash) -> Self:
        """A crash's signature."""
        printed = (each for each in crash.frames if not _is_looked_up(each, crash))
        frames = [(name_of(each.function), each) for each in printed if each.reliable]
        calls = [
            Call(name, each.offset, each.doubtful)
            for name, each in frames
            if not is_machinery(name)
        ]
        certain = [each for _, each in frames if not each.doubtful]
        named = (crash.faulting_frame, *certain)
        blamed = (each for each in named if each and name_of(each.function) == crash.function)
        places = [*chain(*map(_places, crash.suspects)), *(each.module for each in certain)]
        is_stackless = not (crash.complete or crash.function or calls or crash.per_machine)
        return cls(
            keys=tuple(dict.fromkeys((crash.title, *crash.keys))),
            kind=crash.kind,
            severity=crash.severity,
            symptom=crash.symptom,
            function=crash.function,
            module=next((each.module for each in blamed), None),
            size=crash.faulting_frame.size if crash.faulting_frame else None,
            owner=_owner(crash, [call.function for call in calls]),
            places=tuple(filter(None, dict.fromkeys(places))),
            task=_NUMBERS.sub("", crash.comm or "") or None if is_stackless else None,
            source_line=crash.source_line,
            message=crash.message if crash.kind == _WARN else None,
            code=crash.code,
            calls=tuple(calls[:MAX_CALLS]),
            build=Build(crash.kernel or "", crash.build or "", crash.banner or ""),
            complete=crash.complete,
            ambiguous=crash.ambiguous,
            doubts=tuple(each for each in crash.doubts if each in DAMAGE),
        )

    @classmethod
    def of_title(cls, title: str, keys: Iterable[str] = ()) -> Self:
        """That of a bare title, which stands for every bug with it or with one of the keys."""
        return cls(keys=tuple(dict.fromkeys((title, *keys))))

    @property
    def title(self) -> str:
        """The parser's title."""
        return self.keys[0]

    @property
    def is_bare(self) -> bool:
        """Whether nothing is known but its keys."""
        return not self.kind

    @property
    def is_sound(self) -> bool:
        """Whether the report is whole and all its own, so that its title can be trusted."""
        return self.complete and not self.ambiguous

    @property
    def is_reference(self) -> bool:
        """Whether damaged reports can be recognised by it."""
        return self.is_sound and self.function is not None

    @property
    def is_garbled(self) -> bool:
        """Whether damage to the text may have changed its title."""
        return not _GARBLED.isdisjoint(self.doubts)

    @property
    def is_damaged(self) -> bool:
        """Whether any of its text may be misspelt."""
        return bool(self.doubts)

    @property
    def is_doubtful(self) -> bool:
        """Whether any of its text may be misspelt, or another report's."""
        return self.ambiguous or self.is_damaged

    @property
    def asserts_at(self) -> str | None:
        """The `file:line` of the WARN or BUG that failed, without the folders, which vary."""
        is_known = self.source_line and self.kind in _ASSERTIONS
        return (self.source_line or "").rpartition("/")[2] if is_known else None

    @property
    def allocated_in(self) -> str | None:
        """For a leak, the function that asked for the memory."""
        return self.calls[0].function if self.calls and self.kind == "memory-leak" else None

    @cached_property
    def words(self) -> tuple[str, ...]:
        """Those of a WARN's message that are likely to be the same each time."""
        text = _QUOTED.sub("", self.message or "")
        return tuple(word for word in _WORD.findall(text) if not _NUMBER.search(word))

    @cached_property
    def cause(self) -> tuple[object, ...]:
        """All that can tell it from another crash with its title."""
        code = None if self.function else self.code
        owner = self.owner and self.owner.places
        return owner, self.module, self.asserts_at, self.words, self.allocated_in, code, self.task

    @cached_property
    def stack(self) -> tuple[str, ...]:
        """The blamed function, then its callers, each once."""
        names = (self.function, *(call.function for call in self.calls))
        return tuple(filter(None, dict.fromkeys(names)))


def _is_looked_up(frame: Frame, crash: Crash) -> bool:
    """Whether symbols added it. A bug must stay the same when they arrive."""
    if not (frame.inline and frame.line):
        return False
    return not (frame.function in crash.report and f":{frame.line}" in crash.report)


def _owner(crash: Crash, stack: list[str]) -> Owner | None:
    """The first suspect among the blamed function and its callers, unless it blames a service.

    Other suspects change from one crash of a bug to the next: where a lockup was interrupted, or
    what other CPUs were doing.
    """
    if not crash.function or crash.per_machine:
        return None
    callers = stack[stack.index(crash.function) :] if crash.function in stack else stack
    own = [each for each in crash.suspects if each.function in (crash.function, *callers)]
    owners = [
        Owner(each.function or "", _places(each), _is_service(each), each.module) for each in own
    ]
    if owners[1:] and owners[0].function == crash.function and owners[0].is_service:
        return owners[0] if owners[1].is_service else owners[1]
    return owners[0] if owners else None


def _places(suspect: Suspect) -> tuple[str, ...]:
    return tuple(filter(None, ((suspect.file or "").rpartition("/")[0], suspect.module)))


def _is_service(suspect: Suspect) -> bool:
    """An architecture's code is one too, and so is that at the top of the tree, as in mm/."""
    file = suspect.file if not suspect.module else None
    return suspect.is_service or bool(file and (file.count("/") < 2 or file.startswith("arch/")))
