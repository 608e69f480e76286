"""What edges publish: JSON, compressed with zstd. docs/fleet.md describes it.

A crash message is a stored report with a few more keys, so a hub can keep it as it came.
"""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from oopswatch.fleet.settings import EDGE_NAME, MAX_HEARTBEAT_S
from oopswatch.kernel import Crash
from oopswatch.kernel.crash import SCHEMA as CRASH_SCHEMA
from oopswatch.store import Sighting, reports, roster

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SCHEMA = 1

MAX_JSON_BYTES = 8 << 20
"""Of one message, decompressed: twice the largest report with its excerpt, or 30,000 consoles."""

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_STRICT = ConfigDict(strict=True, allow_inf_nan=False)
_ID = r"[A-Za-z0-9_-]{1,64}"

UnixSeconds = Annotated[float, Field(ge=0, lt=2**37)]  # Up to the year 6325.
Count = Annotated[int, Field(ge=0, lt=2**63)]
Fault = Literal["malformed", "newer_schema"]


class UnusableError(Exception):
    """A message that this release cannot take in."""

    def __init__(self, fault: Fault, detail: str) -> None:
        super().__init__(detail)
        self.fault: Fault = fault


@dataclass(frozen=True, slots=True)
class Sender:
    """An edge."""

    id: Annotated[str, Field(pattern=f"^{_ID}$")]
    """Its store's, so it outlasts a change of name."""
    name: Annotated[str, Field(pattern=f"^{EDGE_NAME}$")]

    @property
    def address(self) -> str:
        """What a hub knows it by, as a console and as a stream."""
        return f"edge:{self.id}"

    def qualify(self, console: str | None) -> str:
        """What the fleet calls one of its consoles: every edge may have a `journal:`."""
        return f"{self.name}:{console or ''}"

    def label(self, labels: Mapping[str, str]) -> dict[str, str]:
        """A console's labels, with its edge among them."""
        return {**labels, "edge": self.name}


@with_config(_STRICT)
@dataclass(frozen=True, slots=True, kw_only=True)
class CrashMessage:
    """One revision of a crash."""

    schema: Literal[1]
    edge: Sender
    crash: Crash
    lines: tuple[tuple[str, int | None], ...]
    """With `dumps`, its excerpt."""
    dumps: tuple[str, ...]
    machine: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ConsoleState:
    """A `roster.Status` that has come from afar."""

    name: str
    source: str
    labels: Mapping[str, str]
    state: roster.State
    reason: str | None
    since: UnixSeconds
    last_output: UnixSeconds | None
    bytes_read: Count
    losses: Mapping[str, Count]
    silent: bool


@with_config(_STRICT)
@dataclass(frozen=True, slots=True, kw_only=True)
class StateMessage:
    """An edge's heartbeat. Each replaces the one before."""

    schema: Literal[1]
    edge: Sender
    started: UnixSeconds
    heartbeat_s: Annotated[float, Field(gt=0, le=MAX_HEARTBEAT_S)]
    ended: bool
    """Whether its input has ended for good, so that its silence is no failure."""
    consoles: tuple[ConsoleState, ...]
    omitted: Count = 0
    """Consoles that did not fit."""


Message = TypeVar("Message", CrashMessage, StateMessage)

_CRASH = TypeAdapter(CrashMessage)
_STATE = TypeAdapter(StateMessage)
_CONSOLE_FIELDS = tuple(each.name for each in fields(ConsoleState))


def crash_content(sighting: Sighting) -> dict[str, Any]:
    """What the outbox keeps of a crash message."""
    return reports.content_of(sighting.crash) | {"machine": sighting.machine}


def as_from(sender: Sender, content: Mapping[str, Any]) -> dict[str, Any]:
    """That content, with its console as the fleet knows it."""
    crash = content["crash"]
    console = {"source": sender.qualify(crash["source"]), "labels": sender.label(crash["labels"])}
    return {**content, "crash": crash | console}


def console_records(consoles: Iterable[roster.Status]) -> list[dict[str, Any]]:
    """The `consoles` of a state message."""
    return [{name: getattr(each, name) for name in _CONSOLE_FIELDS} for each in consoles]


def encode(sender: Sender, content: Mapping[str, Any], limit_bytes: int) -> bytes | None:
    """The payload; None if it is above the limit, or more than a hub would decompress."""
    message = {"schema": SCHEMA, "edge": {"id": sender.id, "name": sender.name}, **content}
    text = json.dumps(message, separators=(",", ":"), ensure_ascii=False, default=dict)
    data = text.encode(errors="replace")  # A file's name can hold bytes that JSON cannot.
    payload = zstd.compress(data)
    return payload if len(payload) <= limit_bytes and len(data) <= MAX_JSON_BYTES else None


def compressed(payload: bytes) -> bytes:
    """An edge's is already. Plain JSON is easier for other publishers."""
    return payload if payload.startswith(_ZSTD_MAGIC) else zstd.compress(payload)


def decode_crash(payload: bytes) -> CrashMessage:
    """Raises UnusableError."""
    message = _decode(_CRASH, payload)
    if message.crash.schema > CRASH_SCHEMA:
        raise UnusableError("newer_schema", f"its crash has schema {message.crash.schema}")
    if flaw := _flaw_in(message):
        raise UnusableError("malformed", flaw)
    return message


def decode_state(payload: bytes) -> StateMessage:
    """Raises UnusableError."""
    return _decode(_STATE, payload)


def _decode(adapter: TypeAdapter[Message], payload: bytes) -> Message:
    data = _decompress(payload) if payload.startswith(_ZSTD_MAGIC) else payload
    try:
        return adapter.validate_json(data)
    except ValidationError as error:
        if _is_newer(data):
            raise UnusableError("newer_schema", "it is from a newer oopswatch") from None
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100] or "the message"
        raise UnusableError("malformed", f"{place}: {first['msg']}") from None


def _decompress(payload: bytes) -> bytes:
    decompressor = zstd.ZstdDecompressor()
    try:
        data = decompressor.decompress(payload, max_length=MAX_JSON_BYTES + 1)
    except zstd.ZstdError:
        raise UnusableError("malformed", "it cannot be decompressed") from None
    if len(data) > MAX_JSON_BYTES:
        raise UnusableError("malformed", f"it is above {MAX_JSON_BYTES} bytes, decompressed")
    if not decompressor.eof or decompressor.unused_data:
        raise UnusableError("malformed", "it is not one whole zstd frame")
    return data


def _is_newer(data: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        match json.loads(data):
            case {"schema": int(schema)} if schema > SCHEMA:
                return True
            case {"crash": {"schema": int(schema)}}:
                return schema > CRASH_SCHEMA
    return False


def _flaw_in(message: CrashMessage) -> str | None:
    """What the parser never gives, so the store and the pages do not expect it."""
    crash = message.crash
    if not re.fullmatch(_ID, crash.id or ""):
        return "crash.id: expected an id"
    if not crash.title:
        return "crash.title: expected a title"
    if not {dump for _, dump in message.lines} <= {None, *range(len(message.dumps))}:
        return "lines: a line belongs to a dump that is not named"
    try:
        datetime.fromisoformat(crash.time or "")
    except ValueError:
        return "crash.time: expected RFC 3339"
    return None
