"""Decodes the lines and cursors of `journalctl --output=json`. It does no I/O."""

import json
import re
from typing import NamedTuple

FIELDS = (
    "_BOOT_ID",
    "_HOSTNAME",
    "__REALTIME_TIMESTAMP",
    "_SOURCE_BOOTTIME_TIMESTAMP",
    "_SOURCE_MONOTONIC_TIMESTAMP",
)
"""What the parser reads beside the message."""

KERNEL_AS_JSON = (
    "--output=json",
    f"--output-fields=MESSAGE,SYSLOG_FACILITY,_TRANSPORT,{','.join(FIELDS)}",
    "_TRANSPORT=kernel",
)
"""The arguments of journalctl for the entries that `decode_entry` wants."""

MAX_MESSAGE_CHARACTERS = 1200
"""More than the kernel prints. Even with every character escaped, the parser takes the line."""

_KERNEL_FACILITY = "0"


class JournalEntry(NamedTuple):
    cursor: str
    host: str | None
    line: bytes | None
    """The entry for the parser: empty if it is not the kernel's, None if it is unreadable."""


def decode_entry(data: bytes) -> JournalEntry | None:
    """The entry in one line of JSON, or None if the line is not an entry."""
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or not isinstance(cursor := fields.get("__CURSOR"), str):
        return None
    host = _text(fields.get("_HOSTNAME"))
    if fields.get("_TRANSPORT") != "kernel":
        return JournalEntry(cursor, host, b"")
    if (message := _text(fields.get("MESSAGE", ""))) is None:
        return JournalEntry(cursor, host, None)
    kept = {name: fields[name] for name in FIELDS if isinstance(fields.get(name), str)}
    # What a program writes to /dev/kmsg is never facility 0. It can name a test, and is no crash.
    if fields.get("SYSLOG_FACILITY", _KERNEL_FACILITY) != _KERNEL_FACILITY:
        kept["_TRANSPORT"] = "kmsg"
    lines = (
        json.dumps({**kept, "MESSAGE": _shortened(text)}, ensure_ascii=False) + "\n"
        for text in message.removesuffix("\n").split("\n")
    )
    return JournalEntry(cursor, host, "".join(lines).encode(errors="replace"))


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_MESSAGE_CHARACTERS else f"{text[:MAX_MESSAGE_CHARACTERS]} [...]"


def _text(value: object) -> str | None:
    """A field is text, an array of bytes if it is not printable, or an array of several values."""
    if isinstance(value, list) and value and not isinstance(value[0], int):
        value = value[0]
    if not isinstance(value, list):
        return value if isinstance(value, str) else None
    try:
        return bytes(value).decode(errors="replace")
    except (TypeError, ValueError):
        return None


def boot_of(cursor: str) -> str | None:
    """The id of the boot that the cursor's entry belongs to."""
    match = re.search(r"\bb=([0-9a-f]{32})", cursor)
    return match[1] if match else None


def is_same_entry(cursor: str, other: str) -> bool:
    """Whether two cursors name one entry.

    An entry gets a new sequence number (`s` and `i`) when it is flushed from /run to /var.
    """

    def identity(text: str) -> list[str]:
        return [part for part in text.split(";") if not part.startswith(("s=", "i="))]

    return identity(cursor) == identity(other)
