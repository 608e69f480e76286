"""`oopswatch bugs`, `show` and `crashes`: what the store holds."""

import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oopswatch.cli.options import duration
from oopswatch.cli.state_folder import (
    database,
    export_options,
    label_option,
    limit_option,
    only_match,
    print_json,
    print_records,
    store_options,
    with_options,
)
from oopswatch.cli.terminal import echo
from oopswatch.kernel import SEVERITIES

if TYPE_CHECKING:
    from oopswatch.store.queries.search import Order
    from oopswatch.store.records import BugState

_NAMED = 5
"""How many consoles, tests and titles `show` lists."""

where_options = with_options(
    click.option(
        "--within",
        "seen_since",
        metavar="TIME",
        callback=lambda *given: (age_s := duration(*given)) and time.time() - age_s,
        help="Seen in the last 2h, 7d, ...",
    ),
    click.option("--console", metavar="NAME", help="Seen on this console, host or machine."),
    click.option("--kernel", metavar="RELEASE", help="Seen on this release."),
    label_option("Seen on a console with this label; if repeated, with all of them."),
)
_filter_options = with_options(
    click.option("--severity", type=click.Choice(SEVERITIES), help="Of exactly this severity."),
    click.option("--kind", metavar="KIND", help="Of this kind, such as kasan."),
    click.option("--file", metavar="PATH", help="In this source file, folder or glob."),
    click.option("--subsystem", metavar="NAME", help="In a subsystem with this in its name."),
    click.option("--panicked/--survived", default=None, help="That led to a panic, or never did."),
    click.option("--test", metavar="NAME", help="Seen during this test."),
    where_options,
)


@click.command()
@click.argument("words", nargs=-1)
@click.option("--status", type=click.Choice(["open", "muted", "resolved"]), help="Default: any.")
@_filter_options
@click.option(
    "--sort",
    type=click.Choice(["last_seen", "first_seen", "count", "consoles"]),
    default="last_seen",
    help="The highest comes first. Default: last_seen.",
)
@limit_option
@export_options
def bugs(
    words: tuple[str, ...],
    status: "BugState | None",
    sort: "Order",
    limit: int,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
    **conditions: Any,
) -> None:
    """List the bugs seen so far, the latest first.

    With WORDS, those that have each of them in a title, note, stack, console, kernel or id.
    """
    from oopswatch.cli.bugs.render import bug_table
    from oopswatch.operations.export import BUG_COLUMNS
    from oopswatch.store.db.paging import Window
    from oopswatch.store.queries import search

    wanted = search.Filter(text=" ".join(words), **conditions)
    with database(config_file, state) as db:
        found = search.find(db, wanted, status, sort, Window(limit)).items
        within = search.counts_within(db, [bug.id for bug in found], wanted)
    if output_format != "text":
        added = search.WITHIN_FIELDS if wanted.selects_crashes else ()
        records = (bug.to_dict() | (within[bug.id].to_dict() if within else {}) for bug in found)
        print_records(records, output_format, (*BUG_COLUMNS, *added))
    elif found:
        echo("\n".join(bug_table(found, within)))
    else:
        is_narrowed = status or wanted != search.Filter()
        echo("No bugs match." if is_narrowed else "No bugs so far.", err=True)


@click.command()
@click.argument("prefix", metavar="ID")
@click.option(
    "--raw", is_flag=True, help="Print only the console around the crash, as it was read."
)
@click.option("--report", is_flag=True, help="Print only the crash's own lines.")
@store_options
def show(
    prefix: str,
    raw: bool,
    report: bool,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
) -> None:
    """Show a bug with its history and latest crash, or one crash.

    ID is the id of a bug or a crash, or enough of its start to tell it from the others.
    """
    from oopswatch.cli.bugs import render
    from oopswatch.store import triage
    from oopswatch.store.db.paging import Window
    from oopswatch.store.queries import breakdowns, search

    as_json = output_format == "json"
    if report and (raw or as_json):
        raise click.UsageError("--report goes with neither --raw nor --format json.")
    with database(config_file, state) as db:
        _, bug, crash = only_match(db, prefix)
        details = render.BugDetails(
            consoles=breakdowns.consoles(db, bug.id, Window(_NAMED)).items,
            tests=breakdowns.tests(db, bug.id, Window(_NAMED)).items,
            titles=breakdowns.titles(db, bug.id, Window(_NAMED)).items,
            duplicates=search.likely_duplicates(db, bug.id),
            history=triage.history(db, bug.id),
        )
    if raw:
        render.print_raw(crash, as_json=as_json)
    elif as_json:
        record = {"bug": bug.to_dict(), "crash": crash and crash.to_dict()}
        history = [change._asdict() for change in details.history]
        duplicates = [each.to_dict() for each in details.duplicates]
        print_json([record | {"history": history, "likely_duplicates": duplicates}])
    elif report:
        render.print_report(crash)
    else:
        echo("\n".join(render.bug_summary(bug, details)) + "\n")
        render.print_stored(crash)


@click.command()
@click.argument("prefix", metavar="[ID]", required=False)
@click.option(
    "--by",
    type=click.Choice(["console", "kernel", "test", "title", "hour", "day"]),
    help="Count one bug's crashes by this instead; hours go back 24, and days 30.",
)
@_filter_options
@limit_option
@export_options
def crashes(
    prefix: str | None,
    by: str | None,
    limit: int,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
    **conditions: Any,
) -> None:
    """List the crashes of one bug or of all, the latest first."""
    from oopswatch.cli.tables import record_table
    from oopswatch.store.db import paging
    from oopswatch.store.queries import breakdowns, search

    wanted = search.Filter(**conditions)
    if by and (prefix is None or wanted != search.Filter()):
        raise click.UsageError("--by takes an ID and no filter; `oopswatch stats` counts all bugs.")
    found: Iterable[Any]
    with database(config_file, state) as db:
        bug_id = None if prefix is None else only_match(db, prefix).bug.id
        if bug_id and by in ("hour", "day"):
            found = breakdowns.activity(db, bug_id, time.time())[f"{by}s"][-limit:]
        elif bug_id and by:
            found = breakdowns.LISTS[f"{by}s"](db, bug_id, paging.Window(limit)).items
        else:
            found = paging.each(partial(breakdowns.crashes, db, bug_id, within=wanted), limit)
        if output_format != "text":
            columns = () if by else breakdowns.Occurrence._fields
            print_records((each._asdict() for each in found), output_format, columns)
        elif found := list(found):
            shown = [name for name in found[0]._fields if not (bug_id and name == "bug")]
            echo("\n".join(record_table(found, shown)))
        else:
            echo("No crashes match.", err=True)
