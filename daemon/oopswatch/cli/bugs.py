"""`oopswatch bugs`, `show` and `crashes`: what the store holds."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oopswatch.cli.stored import (
    database,
    duration,
    limit_option,
    only_match,
    print_json,
    print_list,
    store_options,
)
from oopswatch.cli.terminal import echo
from oopswatch.kernel import SEVERITIES

if TYPE_CHECKING:
    from oopswatch.store.queries.search import Order
    from oopswatch.store.records import BugState

_CONSOLES_NAMED = 5


@click.command()
@click.argument("words", nargs=-1)
@click.option("--status", type=click.Choice(["open", "muted", "resolved"]), help="Default: any.")
@click.option("--severity", type=click.Choice(SEVERITIES), help="Of exactly this severity.")
@click.option("--kind", metavar="KIND", help="Of this kind, such as kasan.")
@click.option("--panicked/--survived", default=None, help="That ever, or never, led to a panic.")
@click.option("--within", metavar="TIME", callback=duration, help="Seen in the last 2h, 7d, ...")
@click.option("--console", metavar="NAME", help="Seen on this console or host.")
@click.option("--kernel", metavar="RELEASE", help="Seen on this release.")
@click.option(
    "--sort",
    type=click.Choice(["last_seen", "first_seen", "count", "consoles"]),
    default="last_seen",
    help="The highest comes first. Default: last_seen.",
)
@limit_option
@store_options
def bugs(
    words: tuple[str, ...],
    status: "BugState | None",
    within: float | None,
    sort: "Order",
    limit: int,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
    **traits: Any,
) -> None:
    """List the bugs seen so far, the latest first.

    With WORDS, those that have each of them in their title or keys.
    """
    from oopswatch.cli.render_bugs import bug_table
    from oopswatch.store.db.paging import Window
    from oopswatch.store.queries import search

    seen_since = None if within is None else time.time() - within
    wanted = search.Filter(text=" ".join(words), seen_since=seen_since, **traits)
    with database(config_file, state) as db:
        found = search.find(db, wanted, status, sort, Window(limit)).items
    if output_format == "json":
        print_json(bug.to_dict() for bug in found)
    elif found:
        echo("\n".join(bug_table(found)))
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
    """Show a bug and its latest crash, or one crash.

    ID is the id of a bug or a crash, or enough of its start to tell it from the others.
    """
    from oopswatch.cli.render_bugs import bug_summary, print_raw, print_report, print_stored
    from oopswatch.store.db.paging import Window
    from oopswatch.store.queries import breakdowns

    as_json = output_format == "json"
    if report and (raw or as_json):
        raise click.UsageError("--report goes with neither --raw nor --format json.")
    with database(config_file, state) as db:
        _, bug, crash = only_match(db, prefix)
        consoles = breakdowns.consoles(db, bug.id, Window(_CONSOLES_NAMED)).items
    if raw:
        print_raw(crash, as_json=as_json)
    elif as_json:
        print_json([{"bug": bug.to_dict(), "crash": crash and crash.to_dict()}])
    elif report:
        print_report(crash)
    else:
        echo("\n".join(bug_summary(bug, consoles)) + "\n")
        print_stored(crash)


@click.command()
@click.argument("prefix", metavar="ID")
@click.option(
    "--by",
    type=click.Choice(["console", "kernel", "hour", "day"]),
    help="Count them by this instead; hours go back 24, and days 30.",
)
@limit_option
@store_options
def crashes(
    prefix: str,
    by: str | None,
    limit: int,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
) -> None:
    """List a bug's crashes, the latest first."""
    from oopswatch.cli.tables import record_table
    from oopswatch.store.db.paging import Window
    from oopswatch.store.queries import breakdowns

    with database(config_file, state) as db:
        bug_id = only_match(db, prefix).bug.id
        if by in ("hour", "day"):
            found: Any = breakdowns.activity(db, bug_id, time.time())[f"{by}s"][-limit:]
        else:
            found = breakdowns.LISTS[f"{by}s" if by else "crashes"](db, bug_id, Window(limit)).items
    print_list(found, output_format, record_table, "None of its crashes is kept.")
