"""`oopswatch crashes`: the stored crashes, and whether a board has had one since a mark."""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oopswatch.cli.bugs.bugs import filter_options
from oopswatch.cli.options import export_options, limit_option
from oopswatch.cli.state_folder import with_operations
from oopswatch.cli.tables import print_list, print_records, record_table
from oopswatch.cli.terminal import EXIT_FAILED, Refusal
from oopswatch.kernel import QUIET_WITHOUT_END_S, SEVERITIES, Severity
from oopswatch.text import parse_moment

if TYPE_CHECKING:
    from oopswatch.operations import Operations
    from oopswatch.store import Filter, breakdowns

SETTLE_S = QUIET_WITHOUT_END_S + 0.5
"""How long after its last line the daemon may take to store a crash."""


@click.command()
@click.argument("prefix", metavar="[ID]", required=False)
@click.option(
    "--by",
    type=click.Choice(["console", "machine", "kernel", "test", "title", "hour", "day"]),
    help="Count one bug's crashes by this instead; hours go back 24, and days 30.",
)
@click.option("--since", metavar="TIME", help="From this time: RFC 3339, Unix seconds, or 2h ago.")
@click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES),
    help="Exit with 1 if a crash that matches is at least this severe.",
)
@filter_options
@limit_option
@export_options
@with_operations
async def crashes(
    operations: "Operations",
    prefix: str | None,
    by: str | None,
    since: str | None,
    fail_on: Severity | None,
    limit: int,
    output_format: str,
    **conditions: Any,
) -> None:
    """List the crashes of one bug or of all, the latest first.

    With --since and --fail-on, a test can ask a running daemon whether its --console has crashed.
    If a crash could have gone unseen, the exit status is 2.
    """
    from oopswatch.store import ANY, Filter, Window, breakdowns, paging

    clock = operations.clock
    if since is not None:
        conditions["seen_since"] = max(_moment(since, clock.now()), conditions["seen_since"] or 0)
    wanted = Filter(**conditions)
    if by and (prefix is None or wanted != ANY or fail_on):
        raise click.UsageError("--by takes an ID and no filter; `oopswatch stats` counts all bugs.")
    bug = None if prefix is None else (await operations.bugs.get(prefix)).id
    if fail_on and since:
        await clock.sleep(SETTLE_S)
    fetch, fields = (
        partial(operations.bugs.crashes, bug, wanted),
        breakdowns.Occurrence.__struct_fields__,
    )
    if bug and by in ("hour", "day"):
        _print((await operations.bugs.activity(bug))[f"{by}s"][-limit:], output_format)
    elif bug and by:
        _print((await operations.bugs.breakdown(bug, f"{by}s", Window(limit))).items, output_format)
    elif output_format == "text":
        found = (await fetch(Window(limit))).items
        is_news = {
            "bug": not bug,
            "machine": any(c.machine not in (c.source, c.host) for c in found),
        }
        _print(found, output_format, [name for name in fields if is_news.get(name, True)])
    else:
        heading = True
        async for records in paging.pages(fetch, limit):
            print_records(records, output_format, fields, heading=heading)
            heading = False
    if fail_on and await _has_any(paging.pages(fetch), fail_on):
        raise click.exceptions.Exit(EXIT_FAILED)
    if fail_on and since:
        _check_watched(operations.consoles.folder, wanted)


async def _has_any(
    found: AsyncIterator[Sequence["breakdowns.Occurrence"]], least: Severity
) -> bool:
    severe = SEVERITIES[SEVERITIES.index(least) :]
    async for records in found:
        if any(each.severity in severe for each in records):
            return True
    return False


def _moment(text: str, now: float) -> float:
    """Rounded down, since a crash's time is too."""
    try:
        moment = parse_moment(text, now) // 1
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--since") from error
    if moment > now + SETTLE_S:
        raise click.BadParameter("that is in the future", param_hint="--since")
    return moment


def _check_watched(folder: Path, wanted: "Filter") -> None:
    """Refuse to say "no crashes" of consoles whose crashes would not have been seen."""
    from oopswatch.consoles import snapshot

    if not snapshot.is_current(folder):
        raise Refusal(f"no daemon is running on {folder}, so a crash would not have been seen")
    asked = [
        each
        for each in snapshot.load(folder)
        if wanted.console in (None, each.name, each.source, each.machine)
        and wanted.machine in (None, each.machine or each.name)
        and wanted.labels.items() <= each.labels.items()
        and (not each.finder or each.state == "down")
    ]
    if not asked:
        raise Refusal("no such console is watched; `oopswatch consoles` lists those that are")
    for each in asked:
        if each.state in ("down", "starting"):
            raise Refusal(f"{each.name} is {each.state}, so a crash would not have been seen")


def _print(records: Sequence[Any], output_format: str, columns: Sequence[str] = ()) -> None:
    print_list(records, output_format, partial(record_table, columns=columns), "No crashes match.")
