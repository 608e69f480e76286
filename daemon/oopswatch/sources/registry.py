"""Parses SOURCE strings. A new kind of source is one module and one row of `SCHEMES`."""

import difflib
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from oopswatch.sources.base import Source
from oopswatch.sources.file.renames import RenameTracker
from oopswatch.sources.file.source import PathSource
from oopswatch.sources.globs import GlobSource, has_wildcards
from oopswatch.sources.host import HostSource
from oopswatch.sources.journal.source import JournalFolderSource, JournalSource
from oopswatch.sources.kmsg import KmsgSource
from oopswatch.sources.netconsole.source import NetconsoleSource
from oopswatch.sources.pstore.source import DumpSource
from oopswatch.sources.stream.command import CommandSource
from oopswatch.sources.stream.pipes import StdinSource
from oopswatch.sources.stream.serial_port import SerialSource, remote_port, split_baud
from oopswatch.sources.stream.sockets import Endpoint, TcpSource, TelnetSource, UnixSource
from oopswatch.sources.syslog.source import SyslogSource


def _path(text: str) -> Path:
    if not text or "\0" in text:
        raise ValueError("expected a path")
    try:
        return Path(text).expanduser()
    except RuntimeError:  # No such user, so the tilde is part of the name.
        return Path(text)


def _at_path(text: str, source_at: Callable[[Path], Source]) -> Source:
    path = _path(text)
    return GlobSource(str(path), source_at) if has_wildcards(text) else source_at(path.absolute())


def _one_path(text: str) -> Path:
    if has_wildcards(text):
        raise ValueError("expected one path, without wildcards or options")
    return _path(text).absolute()


def _serial(text: str) -> Source:
    port, baud = split_baud(text)
    if port.startswith("rfc2217://"):
        return remote_port(Endpoint.parse(port.removeprefix("rfc2217:")), baud)
    if "://" in port:
        raise ValueError("expected a device path or rfc2217://HOST:PORT")
    return _at_path(port, partial(SerialSource, baud=baud))


def _gce(text: str) -> Source:
    # Imported here because aiohttp is slow to import, and no other source needs it.
    from oopswatch.sources.gce.settings import GceSettings
    from oopswatch.sources.gce.source import GceSource

    return GceSource(GceSettings.parse(text))


def _host(text: str) -> Source:
    if text:
        raise ValueError("expected nothing after host:, which is this machine")
    return HostSource()


SCHEMES: dict[str, Callable[[str], Source]] = {
    "exec": CommandSource.parse,
    "gce": _gce,
    "host": _host,
    "journal": lambda rest: JournalFolderSource(_one_path(rest)) if rest else JournalSource(),
    "kmsg": lambda rest: KmsgSource(_one_path(rest)) if rest else KmsgSource(),
    "netconsole": NetconsoleSource.parse,
    "pstore": lambda rest: DumpSource.of_pstore(_one_path(rest) if rest else None),
    "rfc2217": lambda rest: _serial(f"rfc2217:{rest}"),
    "serial": _serial,
    "syslog": SyslogSource.parse,
    "tcp": lambda rest: TcpSource(Endpoint.parse(rest)),
    "telnet": lambda rest: TelnetSource(Endpoint.parse(rest)),
    "unix": lambda rest: _at_path(rest, UnixSource),
}
"""For each word before the colon, the function that makes a source from the rest."""

SHAREABLE = (GlobSource, PathSource, SerialSource, TcpSource, TelnetSource, UnixSource)
"""Their consoles can be typed into, and so be offered again on a socket."""


def parse_source(text: str) -> Source:
    """The source that `text` names. A `ValueError` says what was expected instead."""
    if text == "-":
        return StdinSource()
    if not (match := re.fullmatch(r"([a-z][a-z0-9]*):(.*)", text, re.DOTALL)):
        return _at_path(text, partial(PathSource, renames=RenameTracker()))
    scheme, rest = match.groups()
    if scheme in SCHEMES:
        return SCHEMES[scheme](rest)
    schemes = sorted([*SCHEMES, "nats"])  # The configuration handles nats: before this.
    similar = difflib.get_close_matches(scheme, schemes, n=1)
    shown = "PATH" if "@" in text else text  # It may be a URL with a password.
    hint = f"did you mean {similar[0]}:?" if similar else f"for a file, write ./{shown}"
    known = ", ".join(f"{each}:" for each in schemes)
    raise ValueError(f"expected a path, - or one of {known} ({hint})")
