"""`oopswatch test-alert`: send each target a sample crash."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from oopswatch.cli.options import config_option, configuration, format_option, label_option
from oopswatch.cli.terminal import EXIT_FAILED, Refusal, complain, echo
from oopswatch.text import printable

if TYPE_CHECKING:
    from oopswatch.alerts.outcome import Outcome
    from oopswatch.alerts.settings import TargetSettings
    from oopswatch.config import Config

_WORDS = {"delivered": "delivered", "retry": "failed", "refused": "refused"}
"""By verdict. Nothing is retried here, so that word would mislead."""

_COLOURS = {"delivered": "green", "failed": "yellow", "refused": "red"}


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@config_option
@click.option(
    "--webhook", "urls", metavar="URL", multiple=True, help="Also try this URL. Can be repeated."
)
@label_option(
    "A label for the sample's console, to fill {NAME} in a URL or command. Can be repeated."
)
@format_option
def test_alert(
    names: tuple[str, ...],
    config_file: Path | None,
    urls: tuple[str, ...],
    labels: dict[str, str],
    output_format: str,
) -> None:
    """Send each target a sample crash, and show its answer.

    With a NAME, only to that target. An action runs only if it is named. Rules are set aside, so
    a pager will page and a tracker will get a ticket.
    """
    import asyncio

    from oopswatch.alerts.sample import send_sample
    from oopswatch.config import WatchOptions

    config = configuration(config_file, WatchOptions(webhook_urls=urls))
    targets = _chosen(config, names)
    page_url = config.web.url or f"http://{config.web.listen}"
    outcomes = asyncio.run(send_sample(targets, page_url, labels))
    for record in map(_record, targets, outcomes):
        echo(json.dumps(record) if output_format == "json" else _line(record))
    if any(outcome.reason.endswith("no such label") for outcome in outcomes):
        complain("give the sample a label with --label NAME=VALUE")
    if any(outcome.verdict != "delivered" for outcome in outcomes):
        raise SystemExit(EXIT_FAILED)


def _chosen(config: "Config", names: tuple[str, ...]) -> list["TargetSettings"]:
    known = [target.name for target in config.targets]
    if not known:
        raise Refusal("no webhook to try: give --webhook, or a --config with a [[webhook]] in it")
    if not set(names) <= set(known):
        raise Refusal(f"expected each NAME to be one of {', '.join(known)}")  # It may be a URL.
    if names:
        return [target for target in config.targets if target.name in names]
    hint = f"an action runs only if it is named: {', '.join(each.name for each in config.actions)}"
    if len(config.actions) == len(known):
        raise Refusal(hint)
    if config.actions:
        complain(hint)
    return [target for target in config.targets if target.kind != "action"]


def _record(target: "TargetSettings", outcome: "Outcome") -> dict[str, str]:
    return {
        "webhook": target.name,
        "format": target.chosen_format.name if target.kind == "webhook" else target.kind,
        "outcome": _WORDS[outcome.verdict],
        "reason": outcome.reason,
        "answer": outcome.output,
    }


def _line(record: dict[str, str]) -> str:
    outcome = click.style(record["outcome"], _COLOURS[record["outcome"]])
    answer = record["answer"] and f": {record['answer']}".replace("\n", "\n    ")
    details = printable(record["reason"] + answer, keep="\n\t")
    return f"{record['webhook']} ({record['format']}): {outcome}, {details}"
