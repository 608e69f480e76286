"""The boot record: one run of a kernel on one machine."""

from typing import Literal

import msgspec

Ending = Literal["shutdown", "panic", "reboot"]
"""`reboot` means that the next boot began with neither of the others before it."""

EARLIER_BOOT = "earlier"
"""The `boot` of a crash whose boot is over, or may be: it is from pstore, or may be a replay."""


class Boot(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A boot as far as it is known. It is emitted when it starts, and again as more is known."""

    key: str
    """What its crashes have as `boot`. It is the same when the text is read or shown again."""
    source: str | None = None
    host: str | None = None
    kernel: str | None = None
    banner: str | None = None
    has_start: bool = False
    """False if the console shows it only from the middle."""
    fingerprint: int = 0
    """Of its early lines, which tells it from a boot at the same place in another log."""
    time: str | None = None
    """Of its start, in RFC 3339, if the text has dates."""
    ended: Ending | None = None
    ended_at: str | None = None
    uptime_s: float | None = None
    """Of its last line, once it or the input has ended."""
