"""A sample crash, sent the way that a real one goes: parser, store, outbox, format and HTTP."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from prometheus_client import CollectorRegistry

from oopswatch.alerts.policy import Policy
from oopswatch.alerts.retry import Outcome
from oopswatch.alerts.rules import Rules
from oopswatch.alerts.settings import AlertSettings, WebhookSettings
from oopswatch.alerts.webhook import Webhook
from oopswatch.kernel import parse
from oopswatch.store import Store
from oopswatch.store.alerting import outbox
from oopswatch.store.queries import bugs

CONSOLE = "oopswatch test-alert"

_OPEN_TO_ALL = dict(Rules()) | {"events": ("bug.new",)}


class Result(NamedTuple):
    """What one webhook made of the sample."""

    webhook: WebhookSettings
    outcome: Outcome
    answer: str
    """The start of the answer's body, with anything secret taken out."""


async def send_sample(webhooks: Sequence[WebhookSettings], page_url: str) -> list[Result]:
    """Try each webhook once, whatever its rules. The store is a temporary one."""
    policy = Policy([each.model_copy(update=_OPEN_TO_ALL) for each in webhooks], AlertSettings())
    (crash,) = parse(files(__package__).joinpath("sample.log").read_bytes())
    with TemporaryDirectory() as folder:
        store = await Store.open(Path(folder), CollectorRegistry(), policy)
        try:
            await store.write(bugs.set_page_url, page_url)
            crash = replace(crash, id=store.crash_id(CONSOLE, 0, 0), source=CONSOLE)
            await store.commit(CONSOLE, None, [crash])
            return await asyncio.gather(*(_send(store, each, page_url) for each in webhooks))
        finally:
            await store.close()


async def _send(store: Store, settings: WebhookSettings, page_url: str) -> Result:
    pending = await store.read(outbox.next_for, settings.name)
    assert pending is not None
    content = pending.alert.content
    # The sample has no page of its own, but the link should still show whether people can get in.
    bug = {**content["bug"], "url": f"{page_url}/"}
    alert = replace(pending.alert, event="test", content={**content, "bug": bug})
    async with aclosing(Webhook(settings)) as webhook:
        return Result(settings, *await webhook.try_out(pending.id, alert, time.time()))
