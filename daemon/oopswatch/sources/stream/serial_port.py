"""`serial:` consoles: devices, ptys and ports on an RFC 2217 server."""

import asyncio
import errno
import re
import termios
from dataclasses import dataclass
from pathlib import Path

import serial

from oopswatch.sources.base import Console, Disconnected, SourceError
from oopswatch.sources.descriptor import read_connection
from oopswatch.sources.stream.sockets import Endpoint, TelnetSource
from oopswatch.sources.stream.telnet import com_port_greeting

DEFAULT_BAUD = 115200

_UNPLUGGED = (errno.ENOENT, errno.ENODEV, errno.ENXIO, errno.EIO)
_OPTIONS = re.compile(r"\?(\w+=.*)", re.DOTALL)  # Any other question mark is a wildcard.


def split_baud(text: str) -> tuple[str, int]:
    """The port and the speed in `PORT?baud=N`."""
    options = _OPTIONS.search(text)
    if not options:
        return text, DEFAULT_BAUD
    if not (baud := re.fullmatch(r"baud=([1-9][0-9]{0,7})", options[1])):
        raise ValueError(f"expected ?baud=NUMBER after the port, such as ?baud={DEFAULT_BAUD}")
    return text[: options.start()], int(baud[1])


def remote_port(endpoint: Endpoint, baud: int) -> TelnetSource:
    """A port on an RFC 2217 server.

    pyserial's own client needs a thread for each port, and drops what it has buffered when the
    server hangs up: the end of a panic.
    """
    return TelnetSource(endpoint, com_port_greeting(baud), report_reboots=True)


@dataclass(frozen=True, slots=True)
class SerialSource:
    """A local terminal device, at 8N1 with no flow control."""

    path: Path
    baud: int = DEFAULT_BAUD

    @property
    def address(self) -> str:
        return f"serial:{self.path}"

    async def follow(self, console: Console) -> None:
        stream = await console.live(report_reboots=True)
        try:
            port = await asyncio.to_thread(self._open)
            try:
                # Not `port.read`, which fails above descriptor 1023.
                await read_connection(port.fileno(), console, stream)
            finally:
                await asyncio.to_thread(port.close)  # A USB adapter can take seconds.
        except OSError as error:
            if error.errno in _UNPLUGGED:
                raise Disconnected("No such device") from error
            if error.errno == errno.EWOULDBLOCK:
                raise SourceError("Another program has locked this port") from error
            raise

    def _open(self) -> serial.Serial:
        try:
            return serial.Serial(str(self.path), self.baud, timeout=0, exclusive=True)
        except ValueError as error:  # The driver refuses the speed.
            raise SourceError(str(error)) from error
        except serial.SerialException as error:
            if isinstance(cause := error.__context__, termios.error):
                if cause.args[0] == errno.ENOTTY:
                    raise SourceError("Is not a serial port") from error
                raise OSError(*cause.args) from error
            raise
