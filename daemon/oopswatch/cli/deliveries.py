"""`oopswatch deliveries` and `resend`: what became of each alert."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from oopswatch.cli.stored import database, limit_option, print_json, print_list, store_options
from oopswatch.cli.tables import record_table
from oopswatch.cli.terminal import Refusal, counted, echo

if TYPE_CHECKING:
    from oopswatch.store.alerting.outbox import State

_COLUMNS = ("id", "webhook", "event", "state", "raised", "attempts", "outcome", "title")


@click.command()
@click.option(
    "--status",
    type=click.Choice(["pending", "held", "refused", "delivered", "digested"]),
    help="Default: any.",
)
@limit_option
@store_options
def deliveries(
    status: "State | None",
    limit: int,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
) -> None:
    """List the alerts and what became of them, the latest first."""
    from oopswatch.store.alerting.deliveries import find
    from oopswatch.store.db.paging import Window

    with database(config_file, state) as db:
        found = find(db, status, Window(limit)).items
    none = f"No alert is {status}." if status else "No alerts so far."
    print_list(found, output_format, partial(record_table, columns=_COLUMNS), none)


@click.command()
@click.argument("alert_ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every refused alert.")
@store_options
def resend(
    alert_ids: tuple[str, ...],
    everything: bool,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
) -> None:
    """Queue refused alerts again, for the daemon to send."""
    from oopswatch.store.alerting import outbox

    if everything == bool(alert_ids):
        raise click.UsageError("Give either the ids of alerts, or --all.")
    with database(config_file, state, write=True) as db:
        for alert_id in dict.fromkeys(alert_ids):
            if not outbox.resend(db, alert_id):
                raise Refusal(
                    f"no refused alert has the id {alert_id!r}; "
                    "`oopswatch deliveries --status refused` lists them"
                )
        resent = outbox.resend_all(db) if everything else len(set(alert_ids))
    if output_format == "json":
        print_json([{"resent": resent}])
    else:
        echo(f"Queued {counted(resent, 'alert')} again.")
