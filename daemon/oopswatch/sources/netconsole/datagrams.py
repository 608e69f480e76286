"""Turns one sender's netconsole datagrams into console text. It has no I/O and no clock."""

import re
from collections import OrderedDict
from dataclasses import dataclass, field

from oopswatch.sources.kmsg import MAX_RECORD_BYTES, PrintkRecord, decode_record
from oopswatch.sources.senders import Decoder

FRAGMENT_WAIT_S = 1.0
"""A record's pieces are sent back to back, so one that is this late is lost."""

MAX_HELD = 256
MAX_HELD_BYTES = 64 * 1024
"""Records wait behind one that lacks a piece, to keep their order. Beyond this it is given up."""

MAX_PIECES = 64
"""The kernel cuts at 1,000 bytes, so it needs nine at most."""

MAX_REMEMBERED = 64
"""How far back a repeated or late datagram is recognised."""

_FRAGMENT = re.compile(rb",ncfrag=(\d{1,9})/(\d{1,9})")
_MESSAGE_ID = re.compile(rb"\n msgid=(\d{1,10})$", re.MULTILINE)
_HOLE = b"[...]"


@dataclass(slots=True)
class _Message:
    """A record, whole or not, or a basic datagram."""

    record: PrintkRecord | None
    total: int
    due: float
    pieces: dict[int, bytes] = field(default_factory=dict)

    def join(self) -> tuple[bytes, bool]:
        """The body, with any holes marked, and whether it has none."""
        parts, end, whole = [], 0, True
        for offset, piece in sorted(self.pieces.items()):
            if offset > end:
                parts.append(_HOLE)
                whole = False
            parts.append(piece[max(0, end - offset) :])
            end = max(end, offset + len(piece))
        if end < self.total:
            return b"".join((*parts, _HOLE)), False
        return b"".join(parts), whole


class DatagramDecoder(Decoder):
    """Basic datagrams pass as they are. Extended ones become a line each, once they are whole."""

    def __init__(self) -> None:
        super().__init__()
        self._held: OrderedDict[bytes | int, _Message] = OrderedDict()
        self._held_bytes = 0
        self._released: OrderedDict[bytes, None] = OrderedDict()
        self._basic_count = 0
        self._message_id: int | None = None

    @property
    def deadline(self) -> float | None:
        """When `release` would give up on a missing piece."""
        return next(iter(self._held.values())).due if self._held else None

    def decode(self, datagram: bytes, now: float) -> bytes:
        """Take a datagram, and return the text that is now ready."""
        if record := decode_record(datagram):
            self._hold_record(record, now)
        elif self._held:
            self._basic_count += 1
            self._hold(self._basic_count, _Message(None, 0, now), 0, datagram)
        else:
            return datagram
        return self.release(now)

    def release(self, now: float) -> bytes:
        """The text that is whole, or has waited long enough."""
        ready = []
        while self._held:
            key, message = next(iter(self._held.items()))
            body, whole = message.join()
            crowded = len(self._held) > MAX_HELD or self._held_bytes > MAX_HELD_BYTES
            if not (whole or crowded or now >= message.due):
                break
            del self._held[key]
            self._held_bytes -= sum(map(len, message.pieces.values()))
            ready.append(self._line(message.record, body, whole) if message.record else body)
        return b"".join(ready)

    def _hold_record(self, record: PrintkRecord, now: float) -> None:
        offset, total = 0, len(record.body)
        if fragment := _FRAGMENT.search(record.fields):
            offset, total = int(fragment[1]), int(fragment[2])
            record = record._replace(fields=_FRAGMENT.sub(b"", record.fields))
        if not offset + len(record.body) <= total <= MAX_RECORD_BYTES:
            self.losses["unreadable_record"] += 1
        elif record.fields not in self._released:
            message = _Message(record._replace(body=b""), total, now + FRAGMENT_WAIT_S)
            self._hold(record.fields, message, offset, record.body)

    def _hold(self, key: bytes | int, if_new: _Message, offset: int, piece: bytes) -> None:
        pieces = self._held.setdefault(key, if_new).pieces
        if offset not in pieces and len(pieces) < MAX_PIECES:
            pieces[offset] = piece
            self._held_bytes += len(piece)

    def _line(self, record: PrintkRecord, body: bytes, whole: bool) -> bytes:
        self._released[record.fields] = None
        if len(self._released) > MAX_REMEMBERED:
            self._released.popitem(last=False)
        if not whole:
            self.losses["netconsole_fragment"] += 1
        self._count_gap(body)
        return record._replace(body=body).line

    def _count_gap(self, body: bytes) -> None:
        """Count skipped `msgid`s. Sequence numbers also skip what the log level filters out."""
        previous = self._message_id
        if not (found := _MESSAGE_ID.search(body)):
            self._message_id = None
            return
        current = int(found[1])
        if previous is not None and current > previous + 1:
            self.losses["netconsole_gap"] += current - previous - 1
        is_late = previous is not None and 1 < current < previous < current + MAX_REMEMBERED
        self._message_id = previous if is_late else current
