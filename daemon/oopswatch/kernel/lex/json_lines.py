"""A console line inside JSON, as journalctl, Docker, LAVA and log shippers save it."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from oopswatch.kernel.lex.dates import date_in, from_epoch_us
from oopswatch.kernel.linux.regex import lazy_regex

_OBJECT = lazy_regex(r'(?:- |data: )?(?=\{ ?")')
_PRETTY_MESSAGE = lazy_regex(r'\s*+"(?:MESSAGE|msg)" ?: ')
_HOST = lazy_regex(r"[!-~]{1,255}")
_EPOCH = lazy_regex(r"\d{10}(?:\.\d+|(?:\d{3}){0,3})")
_MESSAGE_KEYS = ("MESSAGE", "log", "msg", "message", "line")
_HOST_KEYS = (
    *("_HOSTNAME", "HOSTNAME", "hostname", "host", "host.name", "host.hostname"),
    *(f"labels.{name}" for name in ("hostname", "host", "node_name", "node", "instance")),
)
"""A dot also leads into an object. Vector's `host` may be a relay, so `hostname` comes first."""
_TIME_KEYS = ("@timestamp", "timestamp", "date", "time")
_FACILITY_KEYS = ("facility", "labels.facility", "log.syslog.facility.name")
_UPTIME_KEYS = ("_SOURCE_BOOTTIME_TIMESTAMP", "_SOURCE_MONOTONIC_TIMESTAMP")
_MAX_UPTIME_DIGITS = 18


class JsonFields(NamedTuple):
    """The user's names for fields, which are tried before the usual ones."""

    message: str | None = None
    host: str | None = None
    time: str | None = None


USUAL_FIELDS = JsonFields()


class JsonEntry(NamedTuple):
    """A console message read from JSON."""

    message: str
    host: str | None
    boot_id: str | None
    time: str | None
    uptime_s: float | None
    from_kernel: bool


def json_entry(line: str, own: JsonFields = USUAL_FIELDS) -> JsonEntry | None:
    """None if the line is not JSON with a message in it."""
    if found := _OBJECT.match(line):
        line = line[found.end() :]
    elif _PRETTY_MESSAGE.match(line):
        line = "{" + line.rstrip(", ") + "}"
    else:
        return None
    try:
        entry = json.loads(line)
        message: Any = next(_values(entry, own.message), None)
        if message is None:
            message = next(entry[key] for key in _MESSAGE_KEYS if key in entry)
        # Lone surrogates are valid JSON, but not text.
        data = bytes(message) if isinstance(message, list) else message.encode(errors="replace")
    except (ValueError, TypeError, AttributeError, StopIteration, RecursionError):
        return None
    fields = {key: text for key, text in entry.items() if isinstance(text, str) and text.isascii()}
    us = next((fields[key] for key in _UPTIME_KEYS if key in fields), "")
    return JsonEntry(
        message=data.decode(errors="replace"),
        host=next(filter(_HOST.fullmatch, _values(entry, own.host, *_HOST_KEYS)), None),
        boot_id=fields.get("_BOOT_ID"),
        time=from_epoch_us(fields.get("__REALTIME_TIMESTAMP", ""))
        or next(filter(None, map(_time, _values(entry, own.time, *_TIME_KEYS))), None),
        uptime_s=int(us) / 1e6 if us.isdigit() and len(us) <= _MAX_UPTIME_DIGITS else None,
        from_kernel=fields.get("_TRANSPORT", "kernel") == "kernel"
        and next(_values(entry, *_FACILITY_KEYS), "kern") in ("kern", "kernel", "0"),
    )


def _values(entry: dict[str, Any], *keys: str | None) -> Iterator[str]:
    """The text or number under each of these keys that has one."""
    for key in filter(None, keys):
        value: Any = entry.get(key)
        if value is None and "." in key:
            value = entry
            for name in key.split("."):
                value = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, str | int | float):
            yield str(value)


def _time(text: str) -> str | None:
    """A date, or a time since 1970 in any unit from seconds to nanoseconds, in RFC 3339."""
    if _EPOCH.fullmatch(text):
        return from_epoch_us(text.replace(".", "").ljust(16, "0")[:16])
    return date_in(text)
