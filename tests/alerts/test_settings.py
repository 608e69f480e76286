"""Bad webhook settings are refused, without being quoted."""

import pytest
from pydantic import TypeAdapter, ValidationError

from oopswatch.alerts.settings import Webhooks, WebhookSettings

URL = "https://hooks.example.org/hush"


@pytest.mark.parametrize(
    "fields",
    [
        {"url": "example.org/hush"},
        {"url": "ftp://example.org/hush"},
        {"url": "http:///hush"},
        {"url": "http://example.org:hush/"},
        {"url": "http://example.org/hush now"},
        {"secret": "hush, not base64"},
        {"secret": "whsec_"},
        {"name": URL},
        {"headers": {"Authorization": "hush\r\nHost: x"}},
        {"url": "http://me:hush@example.org/", "headers": {"authorization": "hush"}},
        {"routing_key": "hush", "format": "slack"},
        {"url": "https://events.pagerduty.com/v2/enqueue"},
        {"format": "template"},
        {"template": "/no/such/file"},
        {"titles": "(unclosed"},
        {"ignore": "WARNING|"},
        {"kinds": "KASAN"},
        {"remind_every_s": 60},
    ],
)
def test_errors_say_what_was_expected_and_quote_no_secret(fields):
    with pytest.raises(ValidationError, match="expected") as caught:
        WebhookSettings(**{"url": URL} | fields)
    assert "hush" not in str(caught.value)


def test_printing_settings_shows_no_secret():
    assert "hush" not in repr(WebhookSettings(name="Équipe noyau", url=URL, secret="whsec_hush"))


def test_two_webhooks_need_different_names():
    with pytest.raises(ValidationError, match="different `name`"):
        TypeAdapter(Webhooks).validate_python([{"url": URL}, {"url": URL}])
