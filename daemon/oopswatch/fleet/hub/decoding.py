"""Reading what edges publish. A hub does little else, so it uses msgspec: it is twice as fast."""

import json
import re
import sys
from datetime import datetime
from typing import TypeVar

import msgspec

from oopswatch.fleet.messages import MAX_JSON_BYTES, EventMessage, StateMessage
from oopswatch.fleet.settings import EDGE_NAME, MAX_HEARTBEAT_S
from oopswatch.kernel import SCHEMA as CRASH_SCHEMA
from oopswatch.runtime.zstd import zstd

Message = TypeVar("Message", EventMessage, StateMessage)

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_LATEST_UNIX_S = 2**37  # In the year 6325.
_MAX_DETAIL_CHARS = 200
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * sys.int_info.str_digits_check_threshold
_CRASH = msgspec.json.Decoder(EventMessage)
_STATE = msgspec.json.Decoder(StateMessage)


class UnusableError(Exception):
    """A message that this release cannot take in."""


def compressed(payload: bytes) -> bytes:
    """The payload in compressed form. Edges compress theirs; other publishers need not."""
    return payload if payload.startswith(_ZSTD_MAGIC) else zstd.compress(payload)


def decode_event(payload: bytes) -> EventMessage:
    """The crash or boot message in a payload. Raises UnusableError."""
    message = _decode(_CRASH, payload)
    if flaw := _flaw_in(message):
        raise UnusableError(flaw)
    return message


def decode_state(payload: bytes) -> StateMessage:
    """The heartbeat in a payload. Raises UnusableError."""
    message = _decode(_STATE, payload)
    if not _has_valid_numbers(message):
        raise UnusableError("a time or a count is out of range")
    return message


def _decode(decoder: msgspec.json.Decoder[Message], payload: bytes) -> Message:
    data = _decompress(payload) if payload.startswith(_ZSTD_MAGIC) else payload
    try:
        message = decoder.decode(data)
        _check_skipped_fields(data)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise UnusableError(str(error)[:_MAX_DETAIL_CHARS]) from None
    if not (_ID.fullmatch(message.edge.id) and re.fullmatch(EDGE_NAME, message.edge.name)):
        raise UnusableError("edge: expected an id and a name")
    return message


def _check_skipped_fields(data: bytes) -> None:
    """Raise if a field that msgspec skipped is one that `json` refuses.

    The store reads the payload with `json`, and would take that refusal for a damaged database.
    Only bad UTF-8 and very long integers get past msgspec, and a second parse of all is too slow.
    """
    text = data.decode()
    if _LONG_NUMBER in data.translate(_DIGITS_TO_ZEROS):
        json.loads(text)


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


def _flaw_in(message: EventMessage) -> str | None:
    """Why the message is malformed, if it holds a value that the parser never produces."""
    if (crash := message.crash) is None:
        return None if message.boot else "expected a crash or a boot"
    if message.lines is None or message.dumps is None:
        return "expected `lines` and `dumps` with a crash"
    if crash.schema != CRASH_SCHEMA:
        return f"crash.schema: expected {CRASH_SCHEMA}"
    if not _ID.fullmatch(crash.id or ""):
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


def _has_valid_numbers(message: StateMessage) -> bool:
    consoles = message.consoles
    times = [time for each in consoles for time in (each.since, each.last_output or 0)]
    counts = [count for each in consoles for count in (each.bytes_read, *each.losses.values())]
    return (
        0 < message.heartbeat_s <= MAX_HEARTBEAT_S
        and all(0 <= time < _LATEST_UNIX_S for time in times)
        and all(0 <= count < 2**63 for count in (message.omitted, *counts))
    )
