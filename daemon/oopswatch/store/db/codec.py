"""How values are kept in columns."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any

from oopswatch.runtime.zstd import zstd

HOUR_S = 3600
DAY_S = 24 * HOUR_S

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_FAST_AND_CHECKED: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: True,
}


def pack(value: object) -> bytes:
    """A JSON value as a compressed blob."""
    return zstd.compress(_to_json(value).encode(), options=_FAST_AND_CHECKED)


def unpack(blob: bytes) -> Any:
    """The inverse of `pack`. A blob that is garbled raises what a garbled page would."""
    try:
        return json.loads(zstd.decompress(blob))
    except (zstd.ZstdError, ValueError, TypeError) as error:
        raise sqlite3.DatabaseError("a stored value is garbled") from error


def storable(text: str) -> str:
    """Escape what SQLite cannot hold as text: NULs, and the stray bytes of a file's name."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def labels_to_text(labels: Mapping[str, str]) -> str:
    """A console's labels as JSON, the same whatever their order."""
    return _to_json(dict(sorted(labels.items())))
