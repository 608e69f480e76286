"""`oopswatch watch`: the daemon."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oopswatch.cli.options import config_option, map_option, state_option
from oopswatch.cli.render import render_crash
from oopswatch.cli.terminal import refusing

if TYPE_CHECKING:
    from oopswatch.config import WatchOptions
    from oopswatch.runtime.log import Output
    from oopswatch.service import Settings
    from oopswatch.store import CommitResult


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@config_option
@state_option
@map_option
@click.option(
    "--listen",
    metavar="HOST:PORT",
    envvar="OOPSWATCH_LISTEN",
    help="Where to serve the page, metrics and health. Default: $OOPSWATCH_LISTEN, "
    "else the configured address, else 127.0.0.1:9797.",
)
@click.option(
    "--webhook",
    "webhook_urls",
    metavar="URL",
    multiple=True,
    help="Post alerts here; the URL picks the format. Can be repeated.",
)
@click.option(
    "--forward",
    metavar="URL",
    help="Be an edge: also publish every crash to a fleet, at nats://HOST:PORT.",
)
@click.option(
    "--from-start", is_flag=True, help="Also read what a source holds at its very first start."
)
@click.option(
    "--log-format",
    type=click.Choice(["auto", "text", "json"]),
    help="Text also prints each crash. Default: text on a terminal, else JSON.",
)
def watch(config_file: Path | None, maps: tuple[Path, ...], **options: Any) -> None:
    """Follow consoles, and announce each new bug once.

    \b
    SOURCE is one of:
      PATH or 'GLOB'                   a log file, FIFO or tty
      serial:/dev/ttyUSB0?baud=115200  a serial port, or a glob of them
      unix:PATH                        a socket, or a glob of them
      tcp:HOST:PORT, telnet:HOST:PORT  a console server
      exec:COMMAND                     a command's output, such as ssh
      host:                            this machine, with its panics and reboots
      journal:, kmsg:, pstore:         one part of host:
      syslog:ADDR:PORT                 hosts that forward their kernel's syslog
      netconsole:ADDR:PORT             kernels that log over UDP
      gce:PROJECT/ZONE/INSTANCE        a Compute Engine serial port
      nats://HOST:PORT                 a fleet's edges: be their hub
      -                                standard input

    With --config, SIGHUP reloads the file.
    """
    import asyncio

    from oopswatch import service
    from oopswatch.config import ConfigError, WatchOptions
    from oopswatch.runtime.log import logging_to_stderr

    load = partial(_load, config_file, WatchOptions(**options), maps)
    with refusing(ConfigError, service.StartError):
        settings = load()
        with logging_to_stderr(settings.config.log) as output:
            printer = partial(_print_new_crash, output) if settings.config.log.for_people else None
            asyncio.run(service.run(settings, load if config_file else None, printer))


def _load(file: Path | None, overrides: "WatchOptions", maps: tuple[Path, ...]) -> "Settings":
    from oopswatch.config import ConfigError, load_config
    from oopswatch.service import Settings

    config = overrides.apply(load_config(file))
    if not config.all_sources:
        raise ConfigError("nothing to watch: name a SOURCE, or a --config with a [[source]] in it")
    return Settings.load(config, maps)


def _print_new_crash(output: "Output", result: "CommitResult") -> None:
    from oopswatch.runtime.log import STDOUT_FD, wants_colour

    if result.counted:
        text = f"\n{render_crash(result.crash)}\n  Triage it at {result.bug.url}\n"
        output.write(STDOUT_FD, text if wants_colour(STDOUT_FD) else click.unstyle(text))
