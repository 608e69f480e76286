"""How values are kept in columns."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

import msgspec

from oopswatch.runtime.zstd import zstd

T = TypeVar("T")

HOUR_S = 3600
DAY_S = 24 * HOUR_S

_GARBLED = "a stored value is garbled"
_FAST_AND_CHECKED: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: True,
}


def to_json(value: object) -> bytes:
    """A record or a plain value as JSON."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # The stray bytes of a file's name, which only `json` escapes.
        return json.dumps(msgspec.to_builtins(value)).encode()


def from_json(text: bytes, kind: type[T]) -> T:
    """The value in JSON. Text that is garbled raises what a garbled page would."""
    try:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text, type=kind)
        return msgspec.convert(json.loads(text), kind)  # It takes what `to_json` had to escape.
    except (ValueError, msgspec.DecodeError) as error:
        raise sqlite3.DatabaseError(_GARBLED) from error


def pack(value: object) -> bytes:
    """A record or a plain value as a compressed blob."""
    return zstd.compress(to_json(value), options=_FAST_AND_CHECKED)


def unpack(blob: bytes, kind: type[T]) -> T:
    """The value in what `pack` made."""
    try:
        return from_json(zstd.decompress(blob), kind)
    except (zstd.ZstdError, TypeError) as error:
        raise sqlite3.DatabaseError(_GARBLED) from error


def as_record(kind: type[T], row: sqlite3.Row, **others: object) -> T:
    """A record whose fields are `others`, or else the row's columns of their names."""
    return msgspec.convert({**row, **others}, kind, strict=False)


def storable(text: str) -> str:
    """Escape what SQLite cannot hold as text: NULs, and the stray bytes of a file's name."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def labels_to_text(labels: Mapping[str, str]) -> str:
    """A console's labels as JSON, the same whatever their order."""
    return json.dumps(dict(sorted(labels.items())), separators=(",", ":"))
