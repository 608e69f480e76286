"""What edges publish: JSON, compressed with zstd. docs/fleet.md describes it.

A crash message is a stored report with a few more keys, so a hub can keep it as it came.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from oopswatch.consoles.status import ConsoleStatus
from oopswatch.kernel import Boot, Crash
from oopswatch.runtime.zstd import zstd
from oopswatch.store import CommitResult, reports

SCHEMA = 1

MAX_JSON_BYTES = 8 << 20
"""Of one message, decompressed: twice the largest report with its excerpt, or 30,000 consoles."""


@dataclass(frozen=True, slots=True)
class EdgeIdentity:
    """The edge that published a message."""

    id: str
    """The id of its store, which outlasts a change of name."""
    name: str

    @property
    def address(self) -> str:
        """The edge's address on a hub, as a console and as a stream."""
        return f"edge:{self.id}"

    def qualify(self, console: str | None) -> str:
        """A console's name on a hub, with the edge's in front: each edge may have a `journal:`."""
        return f"{self.name}:{console or ''}"

    def label(self, labels: Mapping[str, str]) -> dict[str, str]:
        """A console's labels, with its edge among them."""
        return {**labels, "edge": self.name}


@dataclass(frozen=True, slots=True, kw_only=True)
class EventMessage:
    """One revision of a crash, or else of a boot."""

    schema: Literal[1]
    edge: EdgeIdentity
    crash: Crash | None = None
    lines: tuple[tuple[str, int | None], ...] | None = None
    """The raw lines of the crash's excerpt, each with its index in `dumps`."""
    dumps: tuple[str, ...] | None = None
    boot: Boot | None = None
    machine: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class StateMessage:
    """An edge's heartbeat. Each replaces the one before."""

    schema: Literal[1]
    edge: EdgeIdentity
    started: float
    heartbeat_s: float
    ended: bool
    """Whether it has stopped on purpose, so that its silence is no failure."""
    consoles: tuple[ConsoleStatus, ...]
    omitted: int = 0
    """Consoles that did not fit."""


_CONSOLE_FIELDS = tuple(each.name for each in fields(ConsoleStatus))


def crash_content(result: CommitResult) -> dict[str, Any]:
    """What the outbox keeps of a crash message."""
    return reports.content_of(result.crash) | {"machine": result.named}


def as_from(sender: EdgeIdentity, content: Mapping[str, Any]) -> dict[str, Any]:
    """An event message's content, with the console's name and labels as a hub shows them."""
    if boot := content.get("boot"):
        return {**content, "boot": boot | {"source": sender.qualify(boot.get("source"))}}
    crash = content["crash"]
    console = {"source": sender.qualify(crash["source"]), "labels": sender.label(crash["labels"])}
    return {**content, "crash": crash | console}


def console_records(consoles: Iterable[ConsoleStatus]) -> list[dict[str, Any]]:
    """The `consoles` of a state message."""
    return [{name: getattr(each, name) for name in _CONSOLE_FIELDS} for each in consoles]


def encode(sender: EdgeIdentity, content: Mapping[str, Any], limit_bytes: int) -> bytes | None:
    """The payload; None if it is above the limit, or more than a hub would decompress."""
    message = {"schema": SCHEMA, "edge": {"id": sender.id, "name": sender.name}, **content}
    text = json.dumps(message, separators=(",", ":"), ensure_ascii=False, default=dict)
    data = text.encode(errors="replace")  # A file's name can hold bytes that JSON cannot.
    payload = zstd.compress(data)
    return payload if len(payload) <= limit_bytes and len(data) <= MAX_JSON_BYTES else None
