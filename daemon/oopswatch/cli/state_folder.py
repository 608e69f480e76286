"""What the commands that use the state folder share. They run with or without the daemon."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oopswatch.cli.options import config_option, format_option, state_folder, state_option
from oopswatch.cli.terminal import Refusal, echo
from oopswatch.operations.export import csv_lines
from oopswatch.text import parse_labels

if TYPE_CHECKING:
    from sqlite3 import Connection

    from oopswatch.store.queries.bugs import Match

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_CANDIDATES_NAMED = 5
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


@contextmanager
def refusing() -> Iterator[None]:
    """End the command if the state folder cannot be used."""
    from oopswatch.store import StoreError

    try:
        yield
    except StoreError as error:
        raise Refusal(str(error)) from error


@contextmanager
def database(
    config_file: Path | None, state: Path | None, *, write: bool = False
) -> Iterator["Connection"]:
    """One transaction. A Refusal inside it undoes all its changes."""
    from oopswatch.store.db.database import visiting

    with refusing(), visiting(state_folder(config_file, state), write=write) as db:
        yield db


def only_match(db: "Connection", prefix: str) -> "Match":
    """The one bug or crash whose id starts so."""
    from oopswatch.store.queries.bugs import look_up

    matches = look_up(db, prefix.lower(), _CANDIDATES_NAMED) if prefix else []
    if not matches:
        raise Refusal(f"no bug or crash has the id {prefix!r}; `oopswatch bugs` lists the bugs")
    if len(matches) > 1:
        raise Refusal(f"several ids start with {prefix}: {', '.join(m.id for m in matches)}")
    return matches[0]


def print_json(records: Iterable[Mapping[str, Any]]) -> None:
    """One record a line."""
    for record in records:
        click.echo(json.dumps(record))


def print_records(
    records: Iterable[Mapping[str, Any]], output_format: str, columns: Sequence[str] = ()
) -> None:
    """Records as JSON or CSV. The columns of CSV are by default the first record's fields."""
    if output_format == "json":
        print_json(records)
        return
    rest = iter(records)
    first = list(islice(rest, 1))
    if columns := columns or list(chain(*first)):
        for line in csv_lines(columns, chain(first, rest)):
            click.echo(line.encode(), nl=False)


def print_list(
    records: Sequence[Any], output_format: str, table: Callable[[Any], Iterable[str]], none: str
) -> None:
    """Named tuples as JSON or as a table. `none` is said in place of an empty table."""
    if output_format == "json":
        print_json(record._asdict() for record in records)
    elif records:
        echo("\n".join(table(records)))
    else:
        echo(none, err=True)
