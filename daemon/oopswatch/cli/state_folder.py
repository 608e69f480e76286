"""What the commands that use the state folder share. They run with or without the daemon."""

import getpass
import json
import os
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from functools import reduce, wraps
from pathlib import Path
from typing import Any, TypeVar

import click
from msgspec import to_builtins

from oopswatch.cli.options import (
    config_option,
    format_option,
    kernel_tree,
    state_folder,
    state_option,
)
from oopswatch.cli.terminal import echo, refusing
from oopswatch.text import parse_labels
from oopswatch.text.export import csv_text

T = TypeVar("T")
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_MAX_LIMIT = 10**9  # As good as none, and well within what SQLite can count.

limit_option = click.option(
    "--limit",
    metavar="N",
    type=click.IntRange(1),
    default=_MAX_LIMIT,
    callback=lambda context, option, limit: min(limit, _MAX_LIMIT),
    help="List no more than N.",
)


def with_options(*options: Decorator) -> Decorator:
    """One decorator that adds all these options, in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


store_options = with_options(format_option, config_option, state_option)
export_options = with_options(
    click.option(
        "--format",
        "output_format",
        type=click.Choice(["text", "json", "csv"]),
        default="text",
        help="Text to read (the default), one JSON record a line, or CSV.",
    ),
    config_option,
    state_option,
)


def label_option(help_text: str) -> Decorator:
    """A repeatable `--label NAME=VALUE`, which the command gets as the mapping `labels`."""

    def parse(context: click.Context, option: click.Parameter, pairs: list[str]) -> dict[str, str]:
        try:
            return parse_labels(pairs)
        except ValueError as error:
            raise click.BadParameter(str(error)) from error

    return click.option(
        "--label", "labels", metavar="NAME=VALUE", multiple=True, callback=parse, help=help_text
    )


def with_operations(command: Callable[..., Coroutine[None, None, T]]) -> Callable[..., T]:
    """Run a command with the operations on the state folder that its options give."""

    @wraps(command)
    def run(
        *, config_file: Path | None, state: Path | None, tree: Path | None = None, **arguments: Any
    ) -> T:
        import asyncio

        from oopswatch.operations import Operations
        from oopswatch.runtime.clock import Clock
        from oopswatch.store import DirectStore, StoreError

        store = DirectStore(state_folder(config_file, state))
        operations = Operations(store, Clock(), _login_name(), tree=kernel_tree(config_file, tree))
        with refusing(StoreError):
            return asyncio.run(command(operations, **arguments))

    return run


def _login_name() -> str | None:
    """The person's own, also when `sudo` runs the command as the daemon's user."""
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return os.environ.get("SUDO_USER") or getpass.getuser()
    return None


def print_json(records: Iterable[object]) -> None:
    """One record a line."""
    for record in records:
        click.echo(json.dumps(to_builtins(record)))


def print_records(
    records: Sequence[object],
    output_format: str,
    columns: Sequence[str] = (),
    *,
    heading: bool = True,
) -> None:
    """Records as JSON or CSV. The columns of CSV are by default the first record's fields."""
    if output_format == "json":
        print_json(records)
    elif columns := columns or [name for first in records[:1] for name in to_builtins(first)]:
        click.echo(csv_text(columns, records, heading=heading).encode(), nl=False)


def print_list(
    records: Sequence[Any], output_format: str, table: Callable[[Any], Iterable[str]], none: str
) -> None:
    """Records as JSON, CSV or a table. `none` is said in place of an empty table."""
    if output_format != "text":
        print_records(records, output_format)
    elif records:
        echo("\n".join(table(records)))
    else:
        echo(none, err=True)
