"""`serial:` consoles: devices, ptys and ports on an RFC 2217 server."""

import errno
import os
import re
import termios
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import serial

from oopswatch.sources.base import Console, Disconnected, LiveStream, SourceError
from oopswatch.sources.descriptor import read_connection
from oopswatch.sources.stream.sockets import Endpoint, TelnetSource
from oopswatch.sources.stream.telnet import com_port_greeting
from oopswatch.sources.threads import in_thread

DEFAULT_BAUD = 115200

LOCK_FOLDER = Path("/var/lock")
"""Where minicom, cu and ser2net put their UUCP lock files. They do not use `flock`."""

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
            locks = await in_thread(_lock_files, self.path)
            check = partial(_check_unlocked, locks)
            await in_thread(check)  # Opening would change the holder's line settings.
            await console.watcher.guard(
                LOCK_FOLDER, check, self._read(console, stream), entries=True
            )
        except SourceError:
            stream.end_input()
            raise
        except OSError as error:
            if error.errno in _UNPLUGGED:
                raise Disconnected("No such device") from error
            if error.errno == errno.EWOULDBLOCK:
                raise SourceError("Another program has locked this port") from error
            raise

    async def _read(self, console: Console, stream: LiveStream) -> None:
        port = await in_thread(self._open)
        try:
            # Not `port.read`, which fails above descriptor 1023.
            await read_connection(port.fileno(), console, stream)
        finally:
            await in_thread(port.close)  # A USB adapter can take seconds.

    def _open(self) -> serial.Serial:
        try:
            return _UnflushedSerial(str(self.path), self.baud, timeout=0, exclusive=True)
        except ValueError as error:  # The driver refuses the speed.
            raise SourceError(str(error)) from error
        except serial.SerialException as error:
            if isinstance(cause := error.__context__, termios.error):
                if cause.args[0] == errno.ENOTTY:
                    raise SourceError("Is not a serial port") from error
                raise OSError(*cause.args) from error
            raise


class _UnflushedSerial(serial.Serial):
    """A port that keeps the input that was waiting when it was opened, which pyserial discards."""

    def _reset_input_buffer(self) -> None:
        pass


def _lock_files(port: Path) -> set[Path]:
    """The UUCP lock files that other programs would create for this port."""
    names = set()
    for path in (str(port), os.path.realpath(port)):
        names |= {path.rpartition("/")[2], path.removeprefix("/dev/").replace("/", "_")}
    return {LOCK_FOLDER / f"LCK..{name}" for name in names}


def _check_unlocked(lock_files: set[Path]) -> None:
    """Raise if a running process has locked the port. Two readers would each get a part."""
    for path in lock_files:
        with suppress(OSError):
            holder = re.match(rb"\s*([1-9][0-9]{0,6})\b", path.read_bytes())
            if holder and _is_running(pid := int(holder[1])):
                raise SourceError(f"Process {pid} has locked this port with {path}")


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno == errno.EPERM  # It belongs to another user.
    return True
