"""`oopswatch watch`: the daemon."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oopswatch.cli.options import config_option, configuration, state_option
from oopswatch.cli.render import render_crash
from oopswatch.cli.terminal import Refusal

if TYPE_CHECKING:
    from oopswatch.log import Output
    from oopswatch.store import Sighting


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@config_option
@state_option
@click.option(
    "--listen",
    metavar="HOST:PORT",
    help="Where to serve metrics and health. Default: 127.0.0.1:9797.",
)
@click.option(
    "--webhook",
    "webhook_urls",
    metavar="URL",
    multiple=True,
    help="POST each new bug here, as JSON. Can be repeated.",
)
@click.option("--from-start", is_flag=True, help="Also read what files hold when first seen.")
@click.option(
    "--log-format",
    type=click.Choice(["auto", "text", "json"]),
    help="Text also prints each crash. Default: text on a terminal, else JSON.",
)
def watch(config_file: Path | None, **options: Any) -> None:
    """Follow consoles, and announce each new bug once.

    \b
    SOURCE is one of:
      PATH or 'GLOB'                   a log file, FIFO or tty
      serial:/dev/ttyUSB0?baud=115200  a serial port, or a glob of them
      unix:PATH                        a socket, or a glob of them
      tcp:HOST:PORT, telnet:HOST:PORT  a console server
      -                                standard input
    """
    import asyncio

    from oopswatch import service
    from oopswatch.config import Overrides
    from oopswatch.log import logging_to_stderr

    config = configuration(config_file, Overrides(**options))
    if not config.sources:
        raise Refusal("nothing to watch: name a SOURCE, or a --config with a [[source]] in it")
    try:
        with logging_to_stderr(config.log) as output:
            printer = partial(_print_new_crash, output) if config.log.for_people else None
            asyncio.run(service.run(config, printer))
    except service.StartError as error:
        raise Refusal(str(error)) from error


def _print_new_crash(output: "Output", sighting: "Sighting") -> None:
    from oopswatch.log import STDOUT_FD, wants_colour

    if sighting.counted:
        text = f"\n{render_crash(sighting.crash)}"
        output.write(STDOUT_FD, text if wants_colour(STDOUT_FD) else click.unstyle(text))
