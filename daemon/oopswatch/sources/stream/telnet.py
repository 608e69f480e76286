"""The telnet framing (RFC 854), and its serial port option (RFC 2217).

Offers are never answered. QEMU does not escape a guest's 0xff, so an "offer" may be console
noise, and an answer might reach the guest as typed input.
"""

import re

IAC, SB, SE, WILL, DO = b"\xff", b"\xfa", b"\xf0", b"\xfb", b"\xfd"
BINARY, SUPPRESS_GO_AHEAD, COM_PORT = b"\x00", b"\x03", b"\x2c"
SET_BAUD_RATE, SET_DATA_SIZE, SET_PARITY, SET_STOP_SIZE = b"\x01", b"\x02", b"\x03", b"\x04"

MAX_SUBNEGOTIATION_BYTES = 64
"""Real ones hold a few bytes. Anything longer is noise, and must not swallow the console."""

_PARAMETERS = rb"(?:[^\xff]|\xff\xff){0,%d}+" % MAX_SUBNEGOTIATION_BYTES
_COMMAND = re.compile(
    rb"\xff(?:(?P<escaped>\xff)"
    rb"|[\xfb-\xfe]."  # WILL, WON'T, DO or DON'T, and an option
    rb"|\xfa" + _PARAMETERS + rb"\xff\xf0"
    rb"|[\xf0-\xf9]"
    rb"|(?P<unfinished>(?:[\xfb-\xfe]|\xfa" + _PARAMETERS + rb"\xff?)?\Z))",
    re.DOTALL,
)


class TelnetDecoder:
    """Removes telnet commands from one connection's bytes, however they are cut up."""

    def __init__(self) -> None:
        self._held = b""

    def decode(self, data: bytes) -> bytes:
        """The console bytes in `data`."""
        data, self._held = self._held + data, b""
        return _COMMAND.sub(self._replace, data)

    def _replace(self, command: re.Match[bytes]) -> bytes:
        if command["unfinished"] is not None:
            self._held = command[0]
        return command["escaped"] or b""


def escape(data: bytes) -> bytes:
    """`data` with each 0xff doubled, so that none of it is taken for a command."""
    return data.replace(IAC, IAC + IAC)


def com_port_greeting(baud: int) -> bytes:
    """What an RFC 2217 client sends to get a binary line at `baud`, 8N1."""
    offers = (WILL + BINARY, DO + BINARY, DO + SUPPRESS_GO_AHEAD, WILL + COM_PORT)
    settings = (
        SET_BAUD_RATE + escape(baud.to_bytes(4)),
        SET_DATA_SIZE + b"\x08",
        SET_PARITY + b"\x01",
        SET_STOP_SIZE + b"\x01",
    )
    return b"".join(
        [IAC + offer for offer in offers]
        + [IAC + SB + COM_PORT + setting + IAC + SE for setting in settings]
    )
