"""`oopswatch bugs` and `show`: what the store holds."""

import time
from typing import TYPE_CHECKING, Any

import click

from oopswatch.cli.options import (
    duration,
    export_options,
    label_option,
    limit_option,
    modules_option,
    store_options,
    tree_option,
    vmlinux_option,
    with_options,
)
from oopswatch.cli.state_folder import with_operations
from oopswatch.cli.tables import print_json, print_records
from oopswatch.cli.terminal import echo
from oopswatch.kernel import SEVERITIES

if TYPE_CHECKING:
    from oopswatch.operations import Operations
    from oopswatch.store import BugState, search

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
    click.option("--machine", metavar="NAME", help="Seen on exactly this machine."),
    click.option("--kernel", metavar="RELEASE", help="Seen on this release."),
    label_option("Seen on a console with this label; if repeated, with all of them."),
)
filter_options = with_options(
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
@filter_options
@click.option(
    "--sort",
    type=click.Choice(["last_seen", "first_seen", "count", "consoles"]),
    default="last_seen",
    help="The highest comes first. Default: last_seen.",
)
@limit_option
@export_options
@with_operations
async def bugs(
    operations: "Operations",
    words: tuple[str, ...],
    status: "BugState | None",
    sort: "search.Order",
    limit: int,
    output_format: str,
    **conditions: Any,
) -> None:
    """List the bugs seen so far, the latest first.

    With WORDS, those that have each of them in a title, note, link, stack, console, kernel or id.
    """
    from oopswatch.cli.bugs.render import bug_table
    from oopswatch.store import Filter, Window, search

    wanted = Filter(text=" ".join(words), **conditions)
    found = await operations.bugs.find(wanted, status, sort, Window(limit))
    if output_format != "text":
        print_records(found.records().items, output_format, search.columns_for(wanted))
    elif found.page.items:
        echo("\n".join(bug_table(found.page.items, found.within)))
    else:
        echo("No bugs match." if status or wanted != Filter() else "No bugs so far.", err=True)


@click.command()
@click.argument("prefix", metavar="ID")
@click.option(
    "--raw", is_flag=True, help="Print only the console around the crash, as it was read."
)
@click.option("--report", is_flag=True, help="Print only the crash's own lines.")
@vmlinux_option
@modules_option
@tree_option
@store_options
@with_operations
async def show(
    operations: "Operations",
    prefix: str,
    raw: bool,
    report: bool,
    vmlinux: str | None,
    modules: tuple[str, ...],
    output_format: str,
) -> None:
    """Show a bug with its history and latest crash, or one crash.

    ID is the id of a bug or a crash, or enough of its start to tell it from the others.
    """
    from oopswatch.cli import source_lines
    from oopswatch.cli.bugs import render

    as_json = output_format == "json"
    if report and (raw or as_json):
        raise click.UsageError("--report goes with neither --raw nor --format json.")
    _, bug, crash, _ = await operations.bugs.look_up(prefix)
    details = await operations.bugs.details(bug.id, _NAMED)
    source = None
    if crash and not (raw or report):
        given = click.get_current_context().params
        view = source_lines.viewer(vmlinux, modules, given["config_file"], given["tree"])
        source = await operations.bugs.source(crash, view)
        crash = source.crash
    if raw:
        render.print_raw(crash, as_json=as_json)
    elif as_json:
        duplicates = [each.to_dict() for each in details.duplicates]
        related = {"history": details.history, "likely_duplicates": duplicates}
        record = {"bug": bug, "crash": crash and crash.to_dict(), "namesakes": details.namesakes}
        print_json([record | related | {"likely_fix": details.likely_fix}])
    elif report:
        render.print_report(crash)
    else:
        echo("\n".join(render.bug_summary(bug, details)) + "\n")
        render.print_stored(crash, source_lines.render(source) if source else ())
