"""`oopswatch test-alert`: does each webhook take an alert?"""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from oopswatch.cli.options import config_option, configuration, format_option
from oopswatch.cli.terminal import Refusal, echo
from oopswatch.text import printable

if TYPE_CHECKING:
    from oopswatch.alerts.trial import Result

EXIT_NOT_DELIVERED = 1

_VERDICTS = {
    "delivered": ("delivered", "green"),
    "retry": ("failed", "yellow"),
    "refused": ("refused", "red"),
}
"""Nothing is retried here, so that word would mislead."""


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@config_option
@click.option(
    "--webhook", "urls", metavar="URL", multiple=True, help="Also try this URL. Can be repeated."
)
@format_option
def test_alert(
    names: tuple[str, ...], config_file: Path | None, urls: tuple[str, ...], output_format: str
) -> None:
    """Send each webhook a sample crash, and show its answer.

    With a NAME, only to that one. Rules are set aside, so a pager will page.
    """
    import asyncio

    from oopswatch.alerts.trial import send_sample
    from oopswatch.config import Overrides

    config = configuration(config_file, Overrides(webhook_urls=urls))
    known = [webhook.name for webhook in config.webhooks]
    if not known:
        raise Refusal("no webhook to try: give --webhook, or a --config with a [[webhook]] in it")
    if not set(names) <= set(known):
        raise Refusal(f"expected each NAME to be one of {', '.join(known)}")  # It may be a URL.
    webhooks = [webhook for webhook in config.webhooks if webhook.name in (names or known)]
    results = asyncio.run(send_sample(webhooks, config.web.url or f"http://{config.web.listen}"))
    for result in results:
        echo(json.dumps(_record(result)) if output_format == "json" else _line(result))
    if any(result.outcome.verdict != "delivered" for result in results):
        raise SystemExit(EXIT_NOT_DELIVERED)


def _record(result: "Result") -> dict[str, str]:
    return {
        "webhook": result.webhook.name,
        "format": result.webhook.chosen_format,
        "outcome": _VERDICTS[result.outcome.verdict][0],
        "reason": result.outcome.reason,
        "answer": result.answer,
    }


def _line(result: "Result") -> str:
    verdict = click.style(*_VERDICTS[result.outcome.verdict])
    answer = result.answer and f": {printable(result.answer)}"
    webhook = f"{result.webhook.name} ({result.webhook.chosen_format})"
    return f"{webhook}: {verdict}, {result.outcome.reason}{answer}"
