"""The crash record: what is printed, stored, served and sent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self

import msgspec

from oopswatch.kernel.events.doubts import Problem

SCHEMA = 1

VMLINUX = "vmlinux"
"""The kernel's own key among a crash's build ids."""

Severity = Literal["notice", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("notice", "warning", "error")
"""From least to most severe."""


class Frame(msgspec.Struct, frozen=True, gc=False):
    """One entry of a call trace."""

    function: str
    """As printed, compiler suffix kept."""
    offset: int | None = None
    size: int | None = None
    module: str | None = None
    file: str | None = None
    line: int | None = None
    inline: bool = False
    reliable: bool = True
    """False when the unwinder put a `?` before it."""
    doubtful: bool = False
    """True when it could as well belong to another CPU's trace."""

    @property
    def place(self) -> str | None:
        """`file:line`, or as much of that as is known."""
        return self.file and self.file + (f":{self.line}" if self.line else "")

    def __str__(self) -> str:
        address = self.function + (f"+{self.offset or 0:#x}/{self.size:#x}" if self.size else "")
        parts = (address, self.module and f"[{self.module}]", self.place, self.inline * "[inline]")
        return " ".join(filter(None, parts))


@dataclass(frozen=True, slots=True)
class Trace:
    """A call trace after the first, such as where the memory was freed."""

    label: str
    frames: tuple[Frame, ...]


@dataclass(frozen=True, slots=True)
class Suspect:
    """Code that may have caused a crash, which is often not the code that noticed it."""

    function: str | None
    module: str | None = None
    file: str | None = None
    subsystem: str | None = None
    reason: str = ""
    is_service: bool = False
    """Whether many subsystems call into its file."""


class ExcerptLine(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """One line of raw console text, and who printed it."""

    text: str
    dump: int | None
    """0 for the crash itself, 1, 2, ... for the dumps tangled with it, None for chatter."""


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The console as it was read, from a few lines before a crash to its last line."""

    lines: tuple[ExcerptLine, ...] = ()
    dumps: tuple[str, ...] = ()
    """A short name for each dump number."""

    @property
    def text(self) -> str:
        """The raw lines; parsing them finds the crash again."""
        return "".join(f"{line.text}\n" for line in self.lines)


@dataclass(frozen=True, slots=True, kw_only=True)
class Crash:
    """One incident. docs/crash-record.md describes each field."""

    schema: int = SCHEMA
    id: str | None = None
    offset: int = 0
    revision: int = 0
    time: str | None = None
    boot_id: str | None = None
    boot: str | None = None
    machine: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    source: str | None = None
    host: str | None = None
    title: str
    kind: str
    severity: Severity
    symptom: str | None = None
    function: str | None = None
    suspects: tuple[Suspect, ...] = ()
    keys: tuple[str, ...] = ()
    message: str | None = None
    explanation: str | None = None
    source_line: str | None = None
    file: str | None = None
    subsystem: str | None = None
    test: str | None = None
    device: str | None = None
    hardware_fault: bool = False
    per_machine: bool = False
    cpu: int | None = None
    pid: int | None = None
    comm: str | None = None
    kernel: str | None = None
    build: str | None = None
    build_ids: Mapping[str, str] = field(default_factory=dict, hash=False)
    banner: str | None = None
    compiler: str | None = None
    command_line: str | None = None
    arch: str | None = None
    tainted: str | None = None
    hardware: str | None = None
    modules: tuple[str, ...] = ()
    out_of_tree: tuple[str, ...] = ()
    uptime_s: float | None = None
    frames: tuple[Frame, ...] = ()
    frames_label: str = "call trace"
    traces: tuple[Trace, ...] = ()
    faulting_frame: Frame | None = None
    fault_position: tuple[int, int] = (0, 0)
    registers: Mapping[str, str] = field(default_factory=dict, hash=False)
    user_registers: Mapping[str, str] = field(default_factory=dict, hash=False)
    code: str | None = None
    report: str = ""
    lines: tuple[int, ...] = ()
    panicked: bool = False
    complete: bool = True
    ambiguous: bool = False
    doubts: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    _excerpt: Excerpt = field(default=Excerpt(), repr=False, compare=False)

    @property
    def headline(self) -> str:
        """The title, with the first suspect if that is other code: `WARNING in f, from g`."""
        first = self.suspects[0] if self.suspects else Suspect(None)
        name = first.function or first.module
        is_other = name and self.function and name != self.function
        return f"{self.title}, from {name}" if is_other else self.title

    def to_dict(self) -> dict[str, Any]:
        """The record as a JSON object."""
        values = msgspec.to_builtins({name: getattr(self, name) for name in _RECORD_FIELDS})
        record = {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}
        record["traces"] = [each | {"frames": list(each["frames"])} for each in record["traces"]]
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Fields that a later release added are ignored."""
        return msgspec.convert(record, cls)


def with_problems(crash: Crash, problems: Iterable[Problem], *, instead_of: str = "") -> Crash:
    """The crash with further problems, and without those of the code `instead_of`."""
    said = zip(crash.problems, crash.doubts, strict=False)
    kept = {sentence: doubt for sentence, doubt in said if doubt != instead_of}
    kept |= {str(each): each.doubt for each in problems}
    return replace(crash, doubts=tuple(kept.values()), problems=tuple(kept))


def excerpt_of(crash: Crash) -> Excerpt:
    """The raw console around a crash. It travels beside the record, not in it."""
    return crash._excerpt


def with_excerpt(crash: Crash, excerpt: Excerpt) -> Crash:
    """The crash with `excerpt` attached, and its `lines` counted in that excerpt."""
    own = tuple(number for number, line in enumerate(excerpt.lines, 1) if line.dump == 0)
    return replace(crash, lines=own, _excerpt=excerpt)


_RECORD_FIELDS = tuple(each.name for each in fields(Crash) if not each.name.startswith("_"))
