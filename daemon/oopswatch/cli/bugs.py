"""`oopswatch bugs` and `show`: what the store holds, whether or not the daemon is running."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from oopswatch.cli.options import config_option, format_option, state_folder, state_option
from oopswatch.cli.terminal import Refusal, echo

if TYPE_CHECKING:
    from sqlite3 import Connection

    from oopswatch.store.bugs import Match

_CONSOLES_NAMED = 5
_CANDIDATES_NAMED = 5


@click.command()
@format_option
@config_option
@state_option
def bugs(output_format: str, config_file: Path | None, state: Path | None) -> None:
    """List the bugs seen so far, the latest first."""
    from oopswatch.cli.render_bugs import bug_table
    from oopswatch.store.bugs import recent

    with _database(config_file, state) as db:
        found = recent(db)
    if output_format == "json":
        for bug in found:
            click.echo(json.dumps(bug.to_dict()))
    elif found:
        echo("\n".join(bug_table(found)))
    else:
        echo("No bugs so far.", err=True)


@click.command()
@click.argument("prefix", metavar="ID")
@format_option
@click.option(
    "--raw", is_flag=True, help="Print only the console around the crash, as it was read."
)
@config_option
@state_option
def show(
    prefix: str, output_format: str, raw: bool, config_file: Path | None, state: Path | None
) -> None:
    """Show a bug and its latest crash, or one crash.

    ID is the id of a bug or a crash, or enough of its start to tell it from the others.
    """
    from oopswatch.cli.render_bugs import bug_summary, print_raw, print_report
    from oopswatch.store.bugs import top_consoles

    if raw and output_format == "json":
        raise click.UsageError("--raw prints text, and cannot be used with --format json.")
    with _database(config_file, state) as db:
        _, bug, crash = _only_match(db, prefix)
        consoles = top_consoles(db, bug.id, _CONSOLES_NAMED)
    if output_format == "json":
        click.echo(json.dumps({"bug": bug.to_dict(), "crash": crash and crash.to_dict()}))
    elif raw:
        print_raw(crash)
    else:
        echo("\n".join(bug_summary(bug, consoles)) + "\n")
        print_report(crash)


@contextmanager
def _database(config_file: Path | None, state: Path | None) -> Iterator["Connection"]:
    from oopswatch.store.database import visiting
    from oopswatch.store.errors import StoreError

    try:
        with visiting(state_folder(config_file, state)) as db:
            yield db
    except StoreError as error:
        raise Refusal(str(error)) from error


def _only_match(db: "Connection", prefix: str) -> "Match":
    from oopswatch.store.bugs import look_up

    matches = look_up(db, prefix.lower(), _CANDIDATES_NAMED) if prefix else []
    if not matches:
        raise Refusal(f"no bug or crash has the id {prefix!r}; `oopswatch bugs` lists the bugs")
    if len(matches) > 1:
        raise Refusal(f"several ids start with {prefix}: {', '.join(m.id for m in matches)}")
    return matches[0]
