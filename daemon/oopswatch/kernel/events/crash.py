"""The crash record: what is printed, stored, served and sent."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, Self

SCHEMA = 1

Severity = Literal["notice", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("notice", "warning", "error")
"""From least to most severe."""


@dataclass(frozen=True, slots=True)
class Frame:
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

    def to_dict(self) -> dict[str, Any]:
        """The frame as a JSON object."""
        return {name: getattr(self, name) for name in _FRAME_FIELDS}


@dataclass(frozen=True, slots=True)
class Trace:
    """A call trace after the first, such as where the memory was freed."""

    label: str
    frames: tuple[Frame, ...]


class ExcerptLine(NamedTuple):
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
    labels: Mapping[str, str] = field(default_factory=dict)
    source: str | None = None
    host: str | None = None
    title: str
    kind: str
    severity: Severity
    function: str | None = None
    keys: tuple[str, ...] = ()
    explanation: str | None = None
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
    banner: str | None = None
    compiler: str | None = None
    command_line: str | None = None
    arch: str | None = None
    tainted: str | None = None
    hardware: str | None = None
    modules: tuple[str, ...] = ()
    uptime_s: float | None = None
    frames: tuple[Frame, ...] = ()
    traces: tuple[Trace, ...] = ()
    registers: Mapping[str, str] = field(default_factory=dict)
    user_registers: Mapping[str, str] = field(default_factory=dict)
    code: str | None = None
    report: str = ""
    lines: tuple[int, ...] = ()
    panicked: bool = False
    complete: bool = True
    ambiguous: bool = False
    problems: tuple[str, ...] = ()
    _excerpt: Excerpt = field(default=Excerpt(), repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """The record as a JSON object."""
        record = {name: _plain(getattr(self, name)) for name in _RECORD_FIELDS}
        record["frames"] = [frame.to_dict() for frame in self.frames]
        record["traces"] = [
            {"label": trace.label, "frames": [frame.to_dict() for frame in trace.frames]}
            for trace in self.traces
        ]
        return record

    @classmethod
    def from_dict(cls, record: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Fields that a later release added are ignored."""
        known: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in record.items()
            if name in _RECORD_FIELDS
        }
        known["frames"] = _frames(record.get("frames", ()))
        known["traces"] = tuple(
            Trace(trace["label"], _frames(trace["frames"])) for trace in record.get("traces", ())
        )
        return cls(**known)


def excerpt_of(crash: Crash) -> Excerpt:
    """The raw console around a crash. It travels beside the record, not in it."""
    return crash._excerpt


def with_excerpt(crash: Crash, excerpt: Excerpt) -> Crash:
    """The crash with `excerpt` attached, and its `lines` counted in that excerpt."""
    own = tuple(number for number, line in enumerate(excerpt.lines, 1) if line.dump == 0)
    return replace(crash, lines=own, _excerpt=excerpt)


_FRAME_FIELDS = tuple(each.name for each in fields(Frame))
_RECORD_FIELDS = tuple(each.name for each in fields(Crash) if not each.name.startswith("_"))


def _plain(value: object) -> Any:
    if isinstance(value, tuple):
        return list(value)
    return dict(value) if isinstance(value, dict) else value


def _frames(records: Any) -> tuple[Frame, ...]:
    return tuple(
        Frame(**{name: record[name] for name in _FRAME_FIELDS if name in record})
        for record in records
    )
