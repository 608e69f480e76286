"""`oopswatch consoles` and `tail`: how each console is doing, or was when the daemon stopped."""

import time
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

import click

from oopswatch.cli.options import store_options
from oopswatch.cli.state_folder import state_folder
from oopswatch.cli.tables import print_json, record_table
from oopswatch.cli.terminal import Refusal, echo, refusing
from oopswatch.consoles.status import CONDITIONS, ConsoleStatus, matching
from oopswatch.text import printable

_POLL_S = 0.25  # As often as a spool is written.
_COLUMNS = (
    *("name", "state", "since", "last_output", "bytes_read"),
    *("kernel", "losses", "labels", "reason"),
)


@click.command()
@click.argument("words", nargs=-1)
@click.option(
    "--status",
    type=click.Choice(CONDITIONS),
    help="Default: any. `gone` adds consoles that are no longer watched, but whose output is kept.",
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

    With WORDS, those that have each of them in their name, source, kernel or labels.
    """
    from oopswatch.consoles import snapshot, tails

    folder = state_folder(config_file, state)
    listed = _last_seen(folder)
    if not snapshot.is_current(folder):
        echo("The daemon is not running. This is how it last saw them.", err=True)
    if status == "gone":
        listed += tails.retired(folder, listed)
    found = matching(listed, " ".join(words))
    wanted = [each for each in found if status in (None, each.state, each.condition)]
    if output_format == "json":
        print_json(map(snapshot.as_json, wanted))
    elif wanted:
        rows = [snapshot.as_json(each) | {"state": each.condition} for each in wanted]
        echo("\n".join(record_table([SimpleNamespace(**row) for row in rows], _COLUMNS)))
    else:
        echo("No consoles match.", err=True)


@click.command()
@click.argument("name", metavar="CONSOLE")
@click.option("-n", "--lines", metavar="N", type=click.IntRange(1), default=50, help="Default: 50.")
@click.option("--all", "everything", is_flag=True, help="Print all that is kept of it.")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until Ctrl-C.")
@store_options
def tail(
    name: str,
    lines: int,
    everything: bool,
    follow: bool,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
) -> None:
    """Print a console's latest output.

    CONSOLE is its name or its source. A console that has gone can be read while its spool is kept.
    """
    from oopswatch.consoles import tails

    if everything and follow:
        raise click.UsageError("--all and --follow cannot be used together")
    folder = state_folder(config_file, state)
    console = tails.find(folder, _last_seen(folder), name)
    if console is None:
        raise Refusal(f"no console is named {name!r}; `oopswatch consoles` lists them")
    if tails.is_elsewhere(console.source):
        raise Refusal(f"the output of {console.name!r} is kept on its edge")
    if follow:
        for number, found in enumerate(tails.follow(folder, console.source)):
            if found:
                _print_lines(console, found if number else found[-lines:], output_format)
            time.sleep(_POLL_S)
    elif everything:
        for found in tails.all_lines(folder, console.source):
            _print_lines(console, found, output_format)
    else:
        _print_lines(console, tails.last_lines(folder, console.source, lines), output_format)


def _last_seen(folder: Path) -> list[ConsoleStatus]:
    from oopswatch.consoles import snapshot

    with refusing(snapshot.SnapshotError):
        return snapshot.load(folder)


def _print_lines(console: ConsoleStatus, lines: Sequence[str], output_format: str) -> None:
    from oopswatch.consoles.snapshot import as_json

    if output_format == "json":
        print_json([{"console": as_json(console), "lines": lines}])
    elif lines:
        echo("\n".join(map(printable, lines)))
