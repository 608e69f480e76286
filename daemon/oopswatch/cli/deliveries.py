"""`oopswatch deliveries` and `resend`: what became of each alert."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from oopswatch.cli.state_folder import database, limit_option, print_json, print_list, store_options
from oopswatch.cli.tables import record_table
from oopswatch.cli.terminal import Refusal, echo
from oopswatch.text import counted, printable

if TYPE_CHECKING:
    from oopswatch.store.alerting.deliveries import Delivery
    from oopswatch.store.alerting.outbox import State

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
def deliveries(
    alert_id: str | None,
    status: "State | None",
    target: str | None,
    limit: int,
    output_format: str,
    config_file: Path | None,
    state: Path | None,
) -> None:
    """List the alerts and what became of them, the latest first.

    With an ID, show that alert in full, with the end of an action's output.
    """
    from oopswatch.store.alerting.deliveries import by_id, find
    from oopswatch.store.db.paging import Window

    with database(config_file, state) as db:
        if alert_id is None:
            found = find(db, status, Window(limit), target=target).items
        elif delivery := by_id(db, alert_id):
            found = [delivery]
        else:
            raise Refusal(f"no alert has the id {alert_id!r}; `oopswatch deliveries` lists them")
    render = _in_full if alert_id else partial(record_table, columns=_COLUMNS)
    none = f"No alert is {status}." if status else "No alerts so far."
    print_list(found, output_format, render, none)


def _in_full(found: Sequence["Delivery"]) -> Iterator[str]:
    for name, value in found[0]._asdict().items():
        label = "target" if name == "webhook" else name.replace("_", " ")
        for line in () if value is None else str(value).expandtabs().split("\n"):
            yield f"{label:<14}{printable(line)}"
            label = ""


@click.command()
@click.argument("alert_ids", metavar="[ID]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every refused alert, except actions.")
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
            if not outbox.resend(db, alert_id, time.time()):
                raise Refusal(
                    f"no refused alert has the id {alert_id!r}; "
                    "`oopswatch deliveries --status refused` lists them"
                )
        resent = outbox.resend_all(db) if everything else len(set(alert_ids))
    if output_format == "json":
        print_json([{"resent": resent}])
    else:
        echo(f"Queued {counted(resent, 'alert')} again.")
