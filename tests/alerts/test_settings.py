"""Bad settings of a target are refused, without being quoted."""

import pytest
from pydantic import ValidationError

from oopswatch.alerts.settings import ActionSettings, MailSettings, WebhookSettings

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
        {"format": "irc"},
        {"url": "https://{vm}.example.org/hush"},
        {"ticket_url": "html url"},
        {"ticket_url": "html_url", "events": "source.down"},
    ],
)
def test_errors_say_what_was_expected_and_quote_no_secret(fields):
    with pytest.raises(ValidationError, match="expected") as caught:
        WebhookSettings(**{"url": URL} | fields)
    assert "hush" not in str(caught.value)


def test_printing_settings_shows_no_secret():
    assert "hush" not in repr(WebhookSettings(name="Équipe noyau", url=URL, secret="whsec_hush"))


@pytest.mark.parametrize(
    "fields",
    [
        {"command": "virsh reset vm"},
        {"command": []},
        {"command": ["/opt/{vm}/reset"]},
        {"command": ["reset", "a\0"]},
        {"command": ["reset"], "environment": {"A=B": "hush"}},
    ],
)
def test_a_faulty_action_is_refused(fields):
    with pytest.raises(ValidationError, match="expected"):
        ActionSettings(**fields)


MAIL = {"server": "mx.example.org", "from": "oops@example.org", "to": "Kim <kim@example.org>"}


@pytest.mark.parametrize(
    "fields",
    [
        *({"server": each} for each in ("", "a b", "a:x", "http://a", "me:hush@a", "[::1")),
        *({"to": each} for each in ([], "", "kim", "a@b, c@d", "a@b\nBcc: c@d", "é@b", "<")),
        {"user": "me"},
        {"user": "me", "password": "hush", "tls": "none"},
        {"server": "smtps://a", "tls": "starttls"},
    ],
)
def test_a_faulty_mail_is_refused(fields):
    with pytest.raises(ValidationError, match="expected") as caught:
        MailSettings(**MAIL | fields)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("fields", "port", "tls"),
    [
        ({}, 25, "starttls"),
        ({"user": "me", "password": "x"}, 587, "starttls"),
        ({"server": "a:465"}, 465, "implicit"),
        ({"server": "smtps://a"}, 465, "implicit"),
        ({"server": "localhost"}, 25, "none"),
        ({"server": "smtp://[::1]:2525"}, 2525, "none"),
    ],
)
def test_mail_goes_without_tls_only_to_this_machine(fields, port, tls):
    settings = MailSettings(**MAIL | fields)
    assert (settings.port, settings.chosen_tls) == (port, tls)
