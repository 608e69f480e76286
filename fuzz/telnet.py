"""A telnet connection: cutting changes nothing, little is held back, and escaping is undone."""

import random

from oopswatch.sources.stream.telnet import (
    IAC,
    MAX_SUBNEGOTIATION_BYTES,
    SB,
    SE,
    WILL,
    TelnetDecoder,
    com_port_greeting,
    escape,
)

TOKENS = (IAC, IAC + IAC, IAC + SB, IAC + SE, IAC + WILL, b"x" * (MAX_SUBNEGOTIATION_BYTES - 2))
SEEDS = (com_port_greeting(115200) + b"login: ", IAC + SB + b"x" * 100, escape(bytes(range(256))))

LONG_LINE = b"x" * (MAX_SUBNEGOTIATION_BYTES + 2) + b"\n"


def check(data):
    whole = TelnetDecoder()
    text = whole.decode(data)
    assert len(text) <= len(data)
    assert _in_pieces(data) == text
    assert whole.decode(LONG_LINE).endswith(b"\n"), "noise swallowed the console"
    assert _in_pieces(escape(data)) == data


def _in_pieces(data):
    chance, decoder, text, start = random.Random(data), TelnetDecoder(), b"", 0
    while start < len(data):
        end = start + chance.choice((0, 1, 1, 2, 3, 70))
        text += decoder.decode(data[start:end])
        start = end
    return text
