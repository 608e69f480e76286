"""One sender's datagrams: any are let go in the end, and a record's pieces rebuild it exactly."""

import math
import random

from oopswatch.sources.kmsg import MAX_RECORD_BYTES
from oopswatch.sources.netconsole.datagrams import FRAGMENT_WAIT_S, DatagramDecoder

NEXT, PAUSE = b"\0", b"\1"

TOKENS = (NEXT, PAUSE, b",ncfrag=", b"0/8", b"\n msgid=", b"6,1,1,-", b",caller=T1", b"6.4.0,")
SEEDS = (
    b"[    1.000000] basic\n\x006,1,1,-;extended\n",
    b"6.4.0,6,4,5,-,ncfrag=0/17;one \0basic\n\x006,4,5,-,ncfrag=4/17;two\n rack=42\n",
    b"6,1,1,-,ncfrag=0/9;aaa\x006,1,1,-,ncfrag=6/9;cc\n\0\1\x006,1,1,-,ncfrag=3/9;bbb",
    b"6,1,1,-;a\n msgid=5\n\x006,9,2,-;b\n cpu=1\n msgid=8\n\x006,2,2,c;c\n msgid=6\n",
    b"".join(b"6,%d,1,-,ncfrag=0/2;a\0" % number for number in range(300)),
)


def check(data):
    _take_as_datagrams(data)
    if data:
        _send_in_pieces(data[:MAX_RECORD_BYTES])


def _take_as_datagrams(data):
    decoder, now, text = DatagramDecoder(), 0.0, b""
    for datagram in data.split(NEXT):
        now += FRAGMENT_WAIT_S * datagram.startswith(PAUSE)
        text += decoder.decode(datagram, now)
        assert decoder.deadline is None or decoder.deadline > now
    text += decoder.release(math.inf)
    assert decoder.deadline is None
    assert len(text) <= len(data) + 1  # The last record may gain its newline.
    assert all(count > 0 for count in decoder.losses.values())


def _send_in_pieces(body):
    chance = random.Random(body)
    size = len(body) // chance.randint(1, 9) + 1
    pieces = 2 * [
        b"6,1,1,-,ncfrag=%d/%d;%b" % (offset, len(body), body[offset : offset + size])
        for offset in range(0, len(body), size)
    ]
    chance.shuffle(pieces)
    decoder = DatagramDecoder()
    text = b"".join(decoder.decode(piece, 0.0) for piece in pieces)
    assert text == b"6,1,1,-;%b\n" % body.partition(b"\n")[0]
    assert not decoder.losses
