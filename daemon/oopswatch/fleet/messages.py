"""What edges publish and hubs read: JSON, compressed with zstd. docs/fleet.md describes it.

A crash message is a stored report with a few more keys, so a hub can keep it as it came.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from oopswatch.consoles.status import ConsoleStatus, Count
from oopswatch.fleet.settings import EDGE_NAME, MAX_HEARTBEAT_S
from oopswatch.kernel import SCHEMA as CRASH_SCHEMA
from oopswatch.kernel import Boot, Crash
from oopswatch.runtime.clock import to_unix_s
from oopswatch.runtime.zstd import zstd
from oopswatch.store import CommitResult, reports

SCHEMA = 1

MAX_JSON_BYTES = 8 << 20
"""Of one message, decompressed: twice the largest report with its excerpt, or 30,000 consoles."""

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ID = r"[A-Za-z0-9_-]{1,64}"
_MAX_DETAIL_CHARS = 200


@dataclass(frozen=True, slots=True)
class EdgeIdentity:
    """The edge that published a message."""

    id: Annotated[str, Meta(pattern=rf"\A{_ID}\Z")]
    """The id of its store, which outlasts a change of name."""
    name: Annotated[str, Meta(pattern=rf"\A{EDGE_NAME}\Z")]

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

    def __post_init__(self) -> None:
        """Refuse a value that the parser never produces."""
        if (crash := self.crash) is None:
            if self.boot is None:
                raise ValueError("expected a crash or a boot")
        elif self.lines is None or self.dumps is None:
            raise ValueError("expected `lines` and `dumps` with a crash")
        elif crash.schema != CRASH_SCHEMA:
            raise ValueError(f"crash.schema: expected {CRASH_SCHEMA}")
        elif not re.fullmatch(_ID, crash.id or ""):
            raise ValueError("crash.id: expected an id")
        elif not crash.title:
            raise ValueError("crash.title: expected a title")
        elif not {dump for _, dump in self.lines} <= {None, *range(len(self.dumps))}:
            raise ValueError("lines: a line belongs to a dump that is not named")
        elif to_unix_s(crash.time, inf) == inf:
            raise ValueError("crash.time: expected RFC 3339")


@dataclass(frozen=True, slots=True, kw_only=True)
class StateMessage:
    """An edge's heartbeat. Each replaces the one before."""

    schema: Literal[1]
    edge: EdgeIdentity
    started: float
    heartbeat_s: Annotated[float, Meta(gt=0, le=MAX_HEARTBEAT_S)]
    ended: bool
    """Whether it has stopped on purpose, so that its silence is no failure."""
    consoles: tuple[ConsoleStatus, ...]
    omitted: Count = 0
    """Consoles that did not fit."""


Message = TypeVar("Message", EventMessage, StateMessage)


class UnusableError(Exception):
    """A message that this release cannot take in."""


def crash_message(result: CommitResult) -> dict[str, Any]:
    """What the outbox keeps of a crash message."""
    return reports.content_of(result.crash) | {"machine": result.named}


def as_from(sender: EdgeIdentity, content: Mapping[str, Any]) -> dict[str, Any]:
    """An event message's content, with the console's name and labels as a hub shows them."""
    if boot := content.get("boot"):
        return {**content, "boot": boot | {"source": sender.qualify(boot.get("source"))}}
    crash = content["crash"]
    console = {"source": sender.qualify(crash["source"]), "labels": sender.label(crash["labels"])}
    return {**content, "crash": crash | console}


def encode(sender: EdgeIdentity, content: Mapping[str, Any], limit_bytes: int) -> bytes | None:
    """The payload; None if it is above the limit, or more than a hub would decompress."""
    message = msgspec.to_builtins({"schema": SCHEMA, "edge": sender, **content}, enc_hook=dict)
    # Only `json` lets through the stray bytes of a file's name, which are then replaced.
    data = json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")
    payload = zstd.compress(data)
    return payload if len(payload) <= limit_bytes and len(data) <= MAX_JSON_BYTES else None


def decode(payload: bytes, kind: type[Message]) -> Message:
    """The message in a payload. Raises UnusableError."""
    data = _decompress(payload) if payload.startswith(_ZSTD_MAGIC) else payload
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise UnusableError(str(error)[:_MAX_DETAIL_CHARS]) from None


def compressed(payload: bytes) -> bytes:
    """The payload in compressed form. Edges compress theirs; other publishers need not."""
    return payload if payload.startswith(_ZSTD_MAGIC) else zstd.compress(payload)


def _decompress(payload: bytes) -> bytes:
    decompressor = zstd.ZstdDecompressor()
    try:
        data = decompressor.decompress(payload, max_length=MAX_JSON_BYTES + 1)
    except zstd.ZstdError:
        raise UnusableError("it cannot be decompressed") from None
    if len(data) > MAX_JSON_BYTES:
        raise UnusableError(f"it is above {MAX_JSON_BYTES} bytes, decompressed")
    if not decompressor.eof or decompressor.unused_data:
        raise UnusableError("it is not one whole zstd frame")
    return data
