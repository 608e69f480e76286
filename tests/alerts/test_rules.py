"""Which sightings raise which alerts."""

from functools import partial

import pytest

from oopswatch.alerts.rules import alerts_for
from oopswatch.alerts.settings import WebhookSettings
from tests.support.stores import crash, execute, open_store, put

WEBHOOKS = [
    WebhookSettings(name="all", url="http://127.0.0.1/", min_severity="notice"),
    WebhookSettings(name="default", url="http://127.0.0.1/"),
    WebhookSettings(name="pager", url="http://127.0.0.1/", min_severity="error"),
]


@pytest.fixture
async def store(tmp_path):
    async with open_store(tmp_path, partial(alerts_for, WEBHOOKS)) as store:
        yield store


async def told(store, severity, offset=0):
    sighting = await put(store, crash(severity=severity), offset)
    return [alert.target for alert in alerts_for(WEBHOOKS, sighting)]


@pytest.mark.parametrize(
    ("severity", "targets"),
    [("notice", ["all"]), ("warning", ["all", "default"]), ("error", ["all", "default", "pager"])],
)
async def test_a_new_bug_goes_to_those_it_is_severe_enough_for(store, severity, targets):
    assert await told(store, severity) == targets
    assert await told(store, severity, 1) == []


async def test_a_mild_bug_cannot_hide_a_severe_crash(store):
    await told(store, "notice")
    assert await told(store, "error", 1) == ["default", "pager"]


async def test_a_muted_bug_raises_nothing(store):
    await told(store, "notice")
    await execute(store, "UPDATE bugs SET state = 'muted'")
    assert await told(store, "error", 1) == []
