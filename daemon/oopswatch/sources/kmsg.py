"""`kmsg:`, this machine's kernel log, and its record format, which extended netconsole shares.

A record is new by its boot and sequence number alone, never by its time.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from oopswatch.sources.base import Console, Disconnected, LiveStream, Refused
from oopswatch.sources.descriptor import has_unread, until_readable
from oopswatch.sources.threads import in_thread

MAX_RECORD_BYTES = 8192
"""The kernel's own limit (CONSOLE_EXT_LOG_MAX)."""

_HEADER = re.compile(
    rb"(?:\d+\.\d[^,;\n]{0,64},)?"  # netconsole can put the release first.
    rb"(?P<fields>\d{1,4},(?P<sequence>\d{1,20}),\d{1,20},[^,;\n]{1,8}(?:,[^;\n]{0,200})?);"
)

DEVICE = Path("/dev/kmsg")
DEVICE_NUMBER = os.makedev(1, 11)
BOOT_ID_FILE = Path("/proc/sys/kernel/random/boot_id")

BATCH_RECORDS = 256
"""Records read before other tasks run: about as much text as one read of a socket."""


class PrintkRecord(NamedTuple):
    """`priority,sequence,microseconds,flag[,more];text`, then any ` KEY=value` lines."""

    fields: bytes
    """The text before the semicolon, with the caller id if the kernel has them."""
    sequence: int
    body: bytes
    """The text after the semicolon, still escaped."""

    @property
    def line(self) -> bytes:
        """The record as one line for the parser."""
        return b"%b;%b\n" % (self.fields, self.body.partition(b"\n")[0])


def decode_record(data: bytes) -> PrintkRecord | None:
    """The record in `data`, or None if it is not one."""
    if not (header := _HEADER.match(data)):
        return None
    body = data[header.end() : header.end() + MAX_RECORD_BYTES]
    return PrintkRecord(header["fields"], int(header["sequence"]), body)


class RecordBatch(NamedTuple):
    """The text of several records, and the numbers that were lost among them."""

    text: bytes
    next_sequence: int | None
    overwritten: int
    unreadable: int


def decode_batch(reads: Iterable[bytes], next_sequence: int | None) -> RecordBatch:
    """The records from `next_sequence` on, or all of them for None."""
    lines, overwritten, unreadable = [], 0, 0
    unexplained = 0  # Unreadable records leave gaps of their own.
    for data in reads:
        if not (record := decode_record(data)):
            unreadable += 1
            unexplained += 1
            continue
        if next_sequence is None or record.sequence >= next_sequence:
            if next_sequence is not None:
                overwritten += max(0, record.sequence - next_sequence - unexplained)
            lines.append(record.line)
            next_sequence = record.sequence + 1
        unexplained = 0
    return RecordBatch(b"".join(lines), next_sequence, overwritten, unreadable)


@dataclass(frozen=True, slots=True)
class KmsgSource:
    """The kernel's ring buffer. Reading it takes nothing from other readers."""

    device: Path = DEVICE
    host: str | None = None
    path = None

    @property
    def address(self) -> str:
        return "kmsg:" if self.device == DEVICE else f"kmsg:{self.device}"

    async def follow(self, console: Console) -> None:
        console.identify(self.host or os.uname().nodename, kernel=os.uname().release)
        stream = await console.live(bookmarked=True)
        boot_id = await in_thread(current_boot_id)
        fd = open_device(self.device)
        try:
            stream.set_origin(boot_id=boot_id)
            with stream.connected(lambda: has_unread(fd)):
                await _follow(fd, boot_id, console, stream)
        finally:
            os.close(fd)


def current_boot_id() -> str:
    """The running kernel's boot id, as the journal spells it."""
    return BOOT_ID_FILE.read_text().strip().replace("-", "")


def is_bookmark(text: str | None) -> bool:
    """Whether this source gave the bookmark."""
    return bool(text and re.fullmatch(r"\w+ \d+", text))


async def _follow(fd: int, boot_id: str, console: Console, stream: LiveStream) -> None:
    next_sequence: int | None = None
    if stream.bookmark:
        saved_boot_id, _, saved_sequence = stream.bookmark.partition(" ")
        next_sequence = int(saved_sequence) if saved_boot_id == boot_id else 0
    elif console.skip_history:
        next_sequence = _skip_history(fd)
        await stream.feed(b"", f"{boot_id} {next_sequence}")
    console.set_state("up")
    while True:
        await until_readable(fd)
        text, next_sequence, overwritten, unreadable = decode_batch(_read(fd), next_sequence)
        if overwritten:
            console.lost("kmsg_overrun", overwritten)
        if unreadable:
            console.lost("unreadable_record", unreadable)
        if text:
            await stream.feed(text, f"{boot_id} {next_sequence}")


def _skip_history(fd: int) -> int:
    """Read to the end and return the next sequence number, which seeking would not give."""
    next_sequence = None
    while True:
        reads = _read(fd)
        next_sequence = decode_batch(reads, next_sequence).next_sequence
        if len(reads) < BATCH_RECORDS:
            return next_sequence or 0


def _read(fd: int) -> list[bytes]:
    reads: list[bytes] = []
    while len(reads) < BATCH_RECORDS:
        try:
            data = read_record(fd)
        except BrokenPipeError:  # An overrun. The next sequence number gives its size.
            continue
        except BlockingIOError:
            break
        if not data:
            raise Disconnected("The device has ended")
        reads.append(data)
    return reads


def read_record(fd: int) -> bytes:
    """Read one record. The kernel drops a record that does not fit the buffer."""
    return os.read(fd, MAX_RECORD_BYTES)


def open_device(device: Path) -> int:
    """A non-blocking descriptor at the oldest record."""
    try:
        if device.stat().st_rdev != DEVICE_NUMBER:
            raise Refused("Not a kernel log device: give a saved log as a plain path")
        return os.open(device, os.O_RDONLY | os.O_NONBLOCK)
    except PermissionError as error:
        raise Refused(
            f"Not permitted to read {device}: that takes root or CAP_SYSLOG (unless "
            "kernel.dmesg_restrict is 0), and in a container or unit, access to the device"
        ) from error
