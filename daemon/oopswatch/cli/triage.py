"""`oopswatch mute`, `unmute`, `resolve` and `reopen`. A running daemon obeys them at once."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oopswatch.cli.stored import database, duration, only_match, print_json, store_options
from oopswatch.cli.terminal import echo
from oopswatch.text import parse_labels

if TYPE_CHECKING:
    from sqlite3 import Connection

    from oopswatch.store import Bug

_ids_argument = click.argument("prefixes", metavar="ID...", nargs=-1, required=True)


def _labels(
    context: click.Context, option: click.Parameter, pairs: Sequence[str]
) -> dict[str, str]:
    try:
        return parse_labels(pairs)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


@click.command()
@_ids_argument
@click.option(
    "--for", "for_s", metavar="TIME", callback=duration, help="Such as 2h or 7d. Default: for good."
)
@click.option(
    "--label",
    "labels",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_labels,
    help="Only on consoles that have this label; if repeated, all of them.",
)
@store_options
def mute(for_s: float | None, labels: dict[str, str], **options: Any) -> None:
    """Stop a bug's alerts. Its crashes are still counted."""
    from oopswatch.store import triage

    _apply(partial(triage.mute, now=time.time(), for_s=for_s, labels=labels), **options)


@click.command()
@_ids_argument
@store_options
def unmute(**options: Any) -> None:
    """Lift all of a bug's mutes."""
    from oopswatch.store import triage

    _apply(triage.unmute, **options)


@click.command()
@_ids_argument
@store_options
def resolve(**options: Any) -> None:
    """Call a bug fixed. It alerts again only on a new kernel build."""
    from oopswatch.store import triage

    _apply(triage.resolve, **options)


@click.command()
@_ids_argument
@store_options
def reopen(**options: Any) -> None:
    """Undo `resolve`."""
    from oopswatch.store import triage

    _apply(triage.reopen, **options)


def _apply(
    change: Callable[["Connection", str], "Bug | None"],
    prefixes: Sequence[str],
    output_format: str,
    config_file: Path | None,
    state: Path | None,
) -> None:
    """Change every bug, or none if an id is wrong."""
    from oopswatch.cli.render_bugs import bug_standing

    with database(config_file, state, write=True) as db:
        changed = [bug for each in prefixes if (bug := change(db, only_match(db, each).bug.id))]
    if output_format == "json":
        print_json(bug.to_dict() for bug in changed)
    else:
        echo("\n".join(map(bug_standing, changed)))
