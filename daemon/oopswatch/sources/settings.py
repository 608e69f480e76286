"""One `[[source]]` of the configuration."""

import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from oopswatch.runtime.settings import Table, expect
from oopswatch.sources.globs import GlobSource
from oopswatch.sources.registry import SHAREABLE, parse_source
from oopswatch.text import parse_duration
from oopswatch.text.placeholders import LABEL_NAME, as_glob, fill, names_in

_FINDER = re.compile(r"(?:gce|journal|netconsole|syslog):(?=.)")
"""These name the consoles that they find by their scheme and a host."""

_HAS_LABEL_NAMES = expect(
    "label names of letters, digits and _, with no digit first",
    lambda labels: all(map(LABEL_NAME.fullmatch, labels)),
)


class SourceSettings(Table):
    """What to follow, and what to call it."""

    source: Annotated[str, expect("a source", parse_source)]
    name: str | None = Field(default=None, min_length=1)
    labels: Annotated[dict[str, str], _HAS_LABEL_NAMES] = Field(default_factory=dict)
    from_start: bool = False
    machine: str | dict[str, str] | None = None
    """One name, which may hold `{label}`, or a name for each host."""
    share: str | None = Field(default=None, min_length=1)
    report_reboots: bool | None = None
    """None takes the default of the kind of source."""
    expect_output_every: float | None = None
    """In seconds."""
    vmlinux: str | None = Field(default=None, min_length=1)
    modules: tuple[str, ...] = ()

    @property
    def is_local(self) -> bool:
        """Whether it shows the kernel of the machine that the daemon runs on."""
        return self.source in ("host:", "journal:", "pstore:") or self.source.startswith("kmsg:")

    def has_console(self, name: str) -> bool:
        """Whether the console of this name is this source, or one that it may have found."""
        own = self.name or self.source
        if not self.name and (finder := _FINDER.match(own)):
            return name.startswith(finder[0])
        return name == own or name.startswith(f"{own}/") or fnmatchcase(name, as_glob(own))

    def machine_of(self, host: str | None, labels: Mapping[str, str]) -> str | None:
        """The machine that one of this source's consoles belongs to."""
        if isinstance(self.machine, str):
            return fill(self.machine, labels.get)
        return host and (self.machine or {}).get(host, host)

    def share_path(self, labels: Mapping[str, str]) -> Path | None:
        """The socket on which one of this source's consoles is shared, if any."""
        return _share_path(self.share, labels) if self.share else None

    @field_validator("machine", mode="before")
    @classmethod
    def _check_machine(cls, machine: object, info: ValidationInfo) -> object:
        names = machine.values() if isinstance(machine, dict) else [machine]
        if machine is not None and not all(name and isinstance(name, str) for name in names):
            raise ValueError('expected a name, or a table such as { "10.0.0.7" = "db1" }')
        if isinstance(machine, str):
            _check_placeholders(machine, info)
        return machine

    @field_validator("share")
    @classmethod
    def _check_share(cls, share: str | None, info: ValidationInfo) -> str | None:
        if share and "source" in info.data:
            _check_placeholders(share, info)
            _check_can_share(info.data["source"], share, info.data.get("labels", {}))
        return share

    @field_validator("expect_output_every", mode="before")
    @classmethod
    def _to_seconds(cls, value: object) -> object:
        if isinstance(value, str):
            with suppress(ValueError):
                return parse_duration(value)
        if value is None or (type(value) in (int, float) and 0 < value < math.inf):  # type: ignore[operator]
            return value
        raise ValueError('expected seconds above 0, or a time such as "90s", "10m" or "1h30m"')


def _share_path(share: str, labels: Mapping[str, str]) -> Path:
    return Path(os.path.expanduser(fill(share.removeprefix("unix:"), labels.get))).absolute()  # noqa: PTH111 (it never raises)


def _check_placeholders(text: str, info: ValidationInfo) -> None:
    if not {"source", "labels"} <= info.data.keys():  # One of them was invalid.
        return
    known = names_in(info.data["source"]) | info.data["labels"].keys()
    if unknown := names_in(text) - known:
        raise ValueError(f"expected {{{min(unknown)}}} to be in the source's path, or a label")


def _check_can_share(text: str, share: str, labels: Mapping[str, str]) -> None:
    source, path = parse_source(text), _share_path(share, labels)
    if not isinstance(source, SHAREABLE):
        raise ValueError("expected a serial:, unix:, tcp: or telnet: source to share")
    if isinstance(source, GlobSource) and not names_in(share) & names_in(text):
        raise ValueError(
            "expected a socket for each match: write {name} in place of the source's wildcard, "
            "and use it here too"
        )
    if source.matches(path) if isinstance(source, GlobSource) else path == source.path:
        raise ValueError("expected a path that the source itself does not match")
