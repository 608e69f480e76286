"""Decodes the kernel's log record, as /dev/kmsg and extended netconsole write it."""

import re
from typing import NamedTuple

MAX_RECORD_BYTES = 8192
"""The kernel's own limit (CONSOLE_EXT_LOG_MAX)."""

_HEADER = re.compile(
    rb"(?:\d+\.\d[^,;\n]{0,64},)?"  # netconsole can put the release first.
    rb"(?P<fields>\d{1,4},(?P<sequence>\d{1,20}),\d{1,20},[^,;\n]{1,8}(?:,[^;\n]{0,200})?);"
)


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
