"""What `test-alert` sends: a sample crash, taken through the parser, a store and the outbox."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from prometheus_client import CollectorRegistry

from oopswatch.alerts.outcome import Outcome
from oopswatch.alerts.policy import Policy
from oopswatch.alerts.rules import RoutingRules
from oopswatch.alerts.settings import AlertSettings, TargetSettings
from oopswatch.alerts.targets import attempt, open_target
from oopswatch.kernel import parse
from oopswatch.store import Batch, Store, bugs, outbox

CONSOLE = "oopswatch test-alert"

_OPEN_TO_ALL = dict(RoutingRules()) | {"events": ("bug.new",)}


async def send_sample(
    targets: Sequence[TargetSettings], page_url: str, labels: Mapping[str, str]
) -> list[Outcome]:
    """Try each target once, whatever its rules. The store is a temporary one."""
    policy = Policy([each.model_copy(update=_OPEN_TO_ALL) for each in targets], AlertSettings())
    (crash,) = parse(files(__package__).joinpath("sample.log").read_bytes())
    with TemporaryDirectory() as folder:
        store = await Store.open(Path(folder), CollectorRegistry(), [policy])
        try:
            await bugs.set_page_url(store, page_url)
            crash = replace(crash, id=store.crash_id(CONSOLE, 0, 0), source=CONSOLE, labels=labels)
            await store.commit(Batch(CONSOLE, [crash]))
            return await asyncio.gather(*(_send(store, each, page_url) for each in targets))
        finally:
            await store.close()


async def _send(store: Store, settings: TargetSettings, page_url: str) -> Outcome:
    pending = await outbox.next_for(store, settings.name)
    assert pending is not None  # Its rules were set aside.
    content = pending.alert.content
    # The sample has no page of its own, but the link should still show whether people can get in.
    bug = {**content["bug"], "url": f"{page_url}/"}
    alert = replace(pending.alert, event="test", content={**content, "bug": bug})
    async with aclosing(open_target(settings, store.clock)) as target:
        return await attempt(target, replace(pending, alert=alert), store.clock.now())
