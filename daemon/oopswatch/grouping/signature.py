"""What grouping knows of a crash."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple, Self

from msgspec import Struct

from oopswatch.kernel import DAMAGE, Crash, Doubt, is_machinery, name_of

MAX_CALLS = 32
"""Of a stack. Deeper ones are the entry code that every stack shares."""


_GARBLED = frozenset({Doubt.DAMAGED_HEADER, Doubt.DAMAGED_NAME, Doubt.DAMAGED_FRAME})
_WARN = "warning"
_ASSERTIONS = frozenset({_WARN, "bug"})
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")""")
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
    source_line: str | None = None
    message: str | None = None
    code: str | None = None
    calls: tuple[Call, ...] = ()
    build: Build = Build()
    complete: bool = True
    ambiguous: bool = False
    doubts: tuple[str, ...] = ()

    @classmethod
    def of(cls, crash: Crash) -> Self:
        """A crash's signature."""
        frames = [(name_of(each.function), each) for each in crash.frames if each.reliable]
        calls = [
            Call(name, each.offset, each.doubtful)
            for name, each in frames
            if not is_machinery(name)
        ]
        named = (
            crash.faulting_frame,
            *(each for _, each in frames if not each.doubtful),
        )
        blamed = (each for each in named if each and name_of(each.function) == crash.function)
        return cls(
            keys=tuple(dict.fromkeys((crash.title, *crash.keys))),
            kind=crash.kind,
            severity=crash.severity,
            symptom=crash.symptom,
            function=crash.function,
            module=next((each.module for each in blamed), None),
            source_line=crash.source_line,
            message=crash.message,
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
    def asserts_at(self) -> str | None:
        """The line of the WARN or BUG that failed."""
        return self.source_line if self.kind in _ASSERTIONS else None

    @cached_property
    def words(self) -> tuple[str, ...]:
        """Those of a WARN's message that are likely to be the same each time."""
        text = _QUOTED.sub("", self.message or "") if self.kind == _WARN else ""
        return tuple(word for word in _WORD.findall(text) if not _NUMBER.search(word))

    @cached_property
    def cause(self) -> tuple[object, ...]:
        """All that can tell it from another crash with its title."""
        code = None if self.function else self.code
        return self.module, self.asserts_at, self.words, code

    @cached_property
    def stack(self) -> tuple[str, ...]:
        """The blamed function, then its callers, each once."""
        names = (self.function, *(call.function for call in self.calls))
        return tuple(filter(None, dict.fromkeys(names)))
