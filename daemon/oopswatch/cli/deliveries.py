"""`oopswatch deliveries` and `resend`: what became of each alert."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import click
from msgspec import structs

from oopswatch.cli.options import limit_option, store_options
from oopswatch.cli.state_folder import with_operations
from oopswatch.cli.tables import print_json, print_list, record_table
from oopswatch.cli.terminal import echo
from oopswatch.text import counted, printable

if TYPE_CHECKING:
    from oopswatch.operations import Operations
    from oopswatch.store import Delivery, outbox

_COLUMNS = (
    "id",
    "webhook",
    "event",
    "state",
    "raised",
    "attempts",
    "outcome",
    "waiting",
    "console",
    "title",
    "distinction",
)


@click.command()
@click.argument("alert_id", metavar="[ID]", required=False)
@click.option(
    "--status",
    type=click.Choice(
        ["pending", "held", "refused", "unknown", "delivered", "digested", "skipped"]
    ),
    help="Default: any.",
)
@click.option("--target", metavar="NAME", help="Only this webhook's, action's or mail's.")
@limit_option
@store_options
@with_operations
async def deliveries(
    operations: "Operations",
    alert_id: str | None,
    status: "outbox.State | None",
    target: str | None,
    limit: int,
    output_format: str,
) -> None:
    """List the alerts and what became of them, the latest first.

    With an ID, show that alert in full, with the end of an action's output.
    """
    from oopswatch.store import Window

    if alert_id is None:
        found = (await operations.deliveries.find(status, Window(limit), target=target)).items
    else:
        found = [await operations.deliveries.get(alert_id)]
    render = _in_full if alert_id else partial(record_table, columns=_COLUMNS)
    none = f"No alert is {status}." if status else "No alerts so far."
    print_list(found, output_format, render, none)


def _in_full(found: Sequence["Delivery"]) -> Iterator[str]:
    for name, value in structs.asdict(found[0]).items():
        label = "target" if name == "webhook" else name.replace("_", " ")
        for line in () if value is None else str(value).expandtabs().split("\n"):
            yield f"{label:<14}{printable(line)}"
            label = ""


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every refused alert, except actions.")
@click.option("--target", metavar="NAME", help="With --all, only this target's.")
@store_options
@with_operations
async def resend(
    operations: "Operations",
    ids: Sequence[str],
    everything: bool,
    target: str | None,
    output_format: str,
) -> None:
    """Queue refused alerts again, for the daemon to send.

    An alert whose outcome is unknown may have arrived, so it is resent only by its ID.
    """
    if everything == bool(ids) or (target and ids):
        raise click.UsageError("Give either the ids of alerts, or --all.")
    queue = operations.deliveries
    resent = await queue.resend_all(target) if everything else len(await queue.resend(ids))
    if output_format == "json":
        print_json([{"resent": resent}])
    else:
        echo(f"Queued {counted(resent, 'alert')} again.")
