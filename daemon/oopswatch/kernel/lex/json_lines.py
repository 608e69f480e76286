"""A console line inside JSON, as journalctl, Docker and LAVA save it."""

import json
from typing import NamedTuple

from oopswatch.kernel.lex.dates import from_epoch_us
from oopswatch.kernel.linux.regex import lazy_regex

_OBJECT = lazy_regex(r'(?:- |data: )?(?=\{ ?")')
_PRETTY_MESSAGE = lazy_regex(r'\s*+"(?:MESSAGE|msg)" ?: ')
_MESSAGE_KEYS = ("MESSAGE", "log", "msg", "message", "line")
_UPTIME_KEYS = ("_SOURCE_BOOTTIME_TIMESTAMP", "_SOURCE_MONOTONIC_TIMESTAMP")
_MAX_UPTIME_DIGITS = 18


class JsonEntry(NamedTuple):
    """A console message read from JSON. Only the journal's JSON has the other fields."""

    message: str
    host: str | None
    boot_id: str | None
    time: str | None
    uptime_s: float | None
    from_kernel: bool


def json_entry(line: str) -> JsonEntry | None:
    """None if the line is not JSON with a message in it."""
    if found := _OBJECT.match(line):
        line = line[found.end() :]
    elif _PRETTY_MESSAGE.match(line):
        line = "{" + line.rstrip(", ") + "}"
    else:
        return None
    try:
        entry = json.loads(line)
        message = next(entry[key] for key in _MESSAGE_KEYS if key in entry)
        # Lone surrogates are valid JSON, but not text.
        data = bytes(message) if isinstance(message, list) else message.encode(errors="replace")
    except (ValueError, TypeError, AttributeError, StopIteration, RecursionError):
        return None
    fields = {key: text for key, text in entry.items() if isinstance(text, str) and text.isascii()}
    us = next((fields[key] for key in _UPTIME_KEYS if key in fields), "")
    return JsonEntry(
        message=data.decode(errors="replace"),
        host=fields.get("_HOSTNAME"),
        boot_id=fields.get("_BOOT_ID"),
        time=from_epoch_us(fields.get("__REALTIME_TIMESTAMP", "")),
        uptime_s=int(us) / 1e6 if us.isdigit() and len(us) <= _MAX_UPTIME_DIGITS else None,
        from_kernel=fields.get("_TRANSPORT", "kernel") == "kernel",
    )
