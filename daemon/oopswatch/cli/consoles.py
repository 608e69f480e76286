"""`oopswatch consoles` and `tail`: how each console is doing, or was when the daemon stopped."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from oopswatch.cli.options import state_folder
from oopswatch.cli.stored import print_json, print_list, refusing, store_options
from oopswatch.cli.tables import record_table
from oopswatch.cli.terminal import Refusal, echo
from oopswatch.text import printable

if TYPE_CHECKING:
    from oopswatch.store.consoles.snapshot import Console

_POLL_S = 0.25  # As often as a spool is written.
_COLUMNS = ("name", "state", "since", "last_output", "bytes_read", "losses", "labels", "reason")


@click.command()
@click.argument("words", nargs=-1)
@click.option(
    "--status", type=click.Choice(["down", "starting", "up", "gone", "ended"]), help="Default: any."
)
@store_options
def consoles(
    words: tuple[str, ...],
    status: str | None,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
) -> None:
    """List the consoles, those that are down first.

    With WORDS, those that have each of them in their name, source or labels.
    """
    from oopswatch.store.consoles import snapshot

    folder = state_folder(config_file, state)
    with refusing():
        found = snapshot.matching(snapshot.load(folder), " ".join(words))
    if not snapshot.is_current(folder):
        echo("The daemon is not running. This is how it last saw them.", err=True)
    wanted = [console for console in found if status in (None, console.state)]
    print_list(wanted, output_format, _table, "No consoles match.")


@click.command()
@click.argument("name", metavar="CONSOLE")
@click.option("-n", "--lines", metavar="N", type=click.IntRange(1), default=50, help="Default: 50.")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until Ctrl-C.")
@store_options
def tail(
    name: str,
    lines: int,
    follow: bool,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
) -> None:
    """Print a console's latest output.

    CONSOLE is its name or its source.
    """
    from oopswatch.store.consoles import snapshot, tails

    folder = state_folder(config_file, state)
    with refusing():
        console = snapshot.named(snapshot.load(folder), name)
    if console is None:
        raise Refusal(f"no console is named {name!r}; `oopswatch consoles` lists them")
    if tails.is_elsewhere(console.source):
        raise Refusal(f"the output of {console.name!r} is kept on its edge")
    if not follow:
        _print_lines(console, tails.last_lines(folder, console.source, lines), output_format)
        return
    for number, found in enumerate(tails.follow(folder, console.source)):
        if found:
            _print_lines(console, found if number else found[-lines:], output_format)
        time.sleep(_POLL_S)


def _print_lines(console: "Console", lines: Sequence[str], output_format: str) -> None:
    if output_format == "json":
        print_json([{"console": console._asdict(), "lines": lines}])
    else:
        for line in lines:
            echo(printable(line))


def _table(found: Sequence["Console"]) -> Iterator[str]:
    told = [each._replace(reason="Silent for too long") if each.silent else each for each in found]
    return record_table(told, _COLUMNS)
