"""Decodes syslog messages (RFC 3164 and 5424) and their framing on TCP (RFC 6587). No I/O."""

import codecs
import re
from typing import NamedTuple

MAX_MESSAGE_BYTES = 64 * 1024
"""As in a datagram. The kernel's own are under 1 kB, and rsyslog cuts any at 8 kB by default."""

_KERNEL_FACILITY_ENDS = 8

_PRIORITY = re.compile(rb"<(\d{1,3})>")
_TIME = rb"(?P<time>\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d))"
_HOST = rb"(?P<host>[\w.:-]{0,254}\w)"
_RFC_5424 = re.compile(
    rb"1 (?:%b|\S++) (?:%b|\S++) \S++ \S++ \S++ " % (_TIME, _HOST)
    + rb'(?:-|(?:\[(?:"(?:\\.|[^"\\])*+"|[^"\]])*+\])++)(?: |\Z)'
)
_RFC_3164 = re.compile(
    # Its own form of time has neither year nor zone, so the time of arrival is the better one.
    rb"(?:(?:%b|[A-Z][a-z]{2} +\d\d? \d\d:\d\d:\d\d) (?:%b )?|(?:\S+ )??(?=kernel: ))?"
    % (_TIME, _HOST)
    + rb"(?:kernel(?:\[\d*\])?: ?)?"
)
_OCTET_COUNT = re.compile(rb"([1-9]\d{0,9}) (?=<)")
_TRAILER = re.compile(rb"[\n\0]")


class KernelMessage(NamedTuple):
    """A message of the kernel facility."""

    host: str | None
    lines: bytes
    """For the parser, as in a syslog file."""


def decode_message(data: bytes) -> KernelMessage | None:
    """None for a message of another facility. Raises `ValueError` for what is no message."""
    if not (priority := _PRIORITY.match(data)):
        raise ValueError("no priority")
    if int(priority[1]) >= _KERNEL_FACILITY_ENDS:
        return None
    header = _RFC_5424.match(data, priority.end()) or _RFC_3164.match(data, priority.end())
    assert header
    prefix = header["time"] + b" kernel: " if header["time"] else b"kernel: "
    text = data[header.end() :].removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n\0")
    lines = b"".join(b"%b%b\n" % (prefix, line) for line in text.split(b"\n"))
    return KernelMessage(header["host"].decode() if header["host"] else None, lines)


def split_frames(data: bytes) -> tuple[list[bytes], bytes]:
    """The whole messages in a connection's bytes, and the rest. Each may have either framing.

    Raises `ValueError` if the first is too long.
    """
    messages, start = [], 0
    while True:
        if count := _OCTET_COUNT.match(data, start):
            size = int(count[1])
            if size > MAX_MESSAGE_BYTES or count.end() + size > len(data):
                break
            messages.append(data[count.end() : (start := count.end() + size)])
        elif trailer := _TRAILER.search(data, start):
            if (size := trailer.start() - start) > MAX_MESSAGE_BYTES:
                break
            if message := data[start : trailer.start()].rstrip(b"\r"):
                messages.append(message)
            start = trailer.end()
        else:
            size = len(data) - start
            break
    if size > MAX_MESSAGE_BYTES and not messages:
        raise ValueError(f"It sent a message of over {MAX_MESSAGE_BYTES:,} bytes")
    return messages, data[start:]
